#include "base/file_ledger.h"

#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "base/error.h"

namespace partita {
namespace {

// Linux's own limit on a chain of links.
constexpr int kMostLinks = 40;

thread_local FileLedger* currentLedger = nullptr;

std::string resolve(const std::string& path, int& linksLeft) {
  char buffer[PATH_MAX];
  if (realpath(path.c_str(), buffer) != nullptr) return buffer;
  if (path == "." || path == "/" || path.size() >= PATH_MAX) return path;
  const size_t slash = path.rfind('/');
  const std::string name = path.substr(slash + 1);
  std::string folder = resolve(slash == path.npos ? "."
                               : slash == 0       ? "/"
                                                  : path.substr(0, slash),
                               linksLeft);
  if (name.empty() || name == ".") return folder;
  if (name == "..") return folder.substr(0, std::max<size_t>(folder.rfind('/'), 1));
  if (!folder.ends_with('/')) folder += '/';
  const ssize_t length = readlink((folder + name).c_str(), buffer, sizeof buffer);
  if (length <= 0 || --linksLeft < 0) return folder + name;
  return resolve((buffer[0] == '/' ? "" : folder) + std::string(buffer, length), linksLeft);
}

std::string describeOutput(const std::string& path, const std::string& role) {
  return role.empty() ? path : fmt::format("{} ({})", path, role);
}

[[noreturn]] void refuseToReplace(const std::string& output, const std::string& victim) {
  fail(ErrorCode::kInvalidArgument, "writing {} would replace {}\n  choose another path", output,
       victim);
}

}  // namespace

FileLedger::Scope::Scope(FileLedger* ledger) : outer_(std::exchange(currentLedger, ledger)) {}

FileLedger::Scope::~Scope() { currentLedger = outer_; }

FileLedger* FileLedger::current() { return currentLedger; }

std::optional<FileLedger::Inode> FileLedger::inodeOf(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return Inode{status.st_dev, status.st_ino};
}

// A deleted file's number goes to a new file, so an entry counts only while its path still has it.
const FileLedger::Entry* FileLedger::find(const ByInode& entries,
                                          const std::optional<Inode>& inode) {
  const auto entry = inode ? entries.find(*inode) : entries.end();
  const bool isCurrent = entry != entries.end() && inodeOf(entry->second.resolved) == inode;
  return isCurrent ? &entry->second : nullptr;
}

void FileLedger::addInput(const std::string& path) {
  const std::optional<Inode> inode = inodeOf(path);
  if (!inode) return;
  Entry entry{path, resolvedPath(path)};
  const std::lock_guard lock(mutex_);
  if (const Entry* output = find(replacedFiles_, inode)) {
    refuseToReplace(describeOutput(output->given, output->role), "the input " + path);
  }
  inputs_.insert_or_assign(*inode, std::move(entry));
}

void FileLedger::addOutput(const std::string& path, const std::string& role) {
  const Entry entry{path, resolvedPath(path), role};
  const std::optional<Inode> inode = inodeOf(entry.resolved);
  if (!inode && access(path.c_str(), F_OK) == 0) return;
  const std::lock_guard lock(mutex_);
  if (const Entry* input = find(inputs_, inode)) {
    refuseToReplace(describeOutput(path, role), "the input " + input->given);
  }
  const auto known = outputs_.find(entry.resolved);
  const Entry* other = known != outputs_.end() ? &known->second : find(replacedFiles_, inode);
  if (other == nullptr) {
    outputs_.emplace(entry.resolved, entry);
    if (inode) replacedFiles_.insert_or_assign(*inode, entry);
  } else if (role.empty() ? other->given != path : other->role != role) {
    refuseToReplace(describeOutput(path, role),
                    "the output " + describeOutput(other->given, other->role));
  }
}

std::vector<std::string> FileLedger::paths() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> all;
  for (const auto& [inode, entry] : inputs_) all.push_back(entry.resolved);
  for (const auto& [path, entry] : outputs_) all.push_back(path);
  return all;
}

void noteInput(const std::string& path) {
  if (currentLedger != nullptr) currentLedger->addInput(path);
}

void noteOutput(const std::string& path, const std::string& role) {
  if (currentLedger != nullptr) currentLedger->addOutput(path, role);
}

std::string resolvedPath(const std::string& path) {
  int linksLeft = kMostLinks;
  return resolve(path, linksLeft);
}

}  // namespace partita
