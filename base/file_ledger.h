// Keeps a job's outputs from replacing its inputs or each other.
//
// A job, such as a command or a call of the compiler, puts a ledger in scope. Whatever reads or
// writes a user's file then reports to it, and whichever of two clashing files comes second is
// refused. So a job that enters its outputs at the start fails before it has done any work.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace partita {

// A file is the same under any spelling, symbolic link or hard link. Pipes and devices never clash.
// Any thread may use a ledger.
class FileLedger {
 public:
  // While it lasts, the calling thread reports to `ledger`. Null exempts a file that is meant to be
  // read and then written again, such as a checkpoint.
  class Scope {
   public:
    explicit Scope(FileLedger* ledger);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    FileLedger* outer_;
  };

  // The calling thread's, or null.
  static FileLedger* current();

  void addInput(const std::string& path);
  // `role` says what is written, as in "--checkpoint". A file may be written again in one role, and
  // an empty role stands for the one that this very `path` was entered with.
  void addOutput(const std::string& path, const std::string& role = "");
  // Of inputs and outputs. They are absolute.
  std::vector<std::string> paths() const;

 private:
  using Inode = std::pair<uint64_t, uint64_t>;
  struct Entry {
    std::string given, resolved, role;
  };
  using ByInode = std::map<Inode, Entry>;

  static std::optional<Inode> inodeOf(const std::string& path);
  static const Entry* find(const ByInode& entries, const std::optional<Inode>& inode);

  mutable std::mutex mutex_;
  ByInode inputs_, replacedFiles_;
  std::map<std::string, Entry> outputs_;  // by resolved path, since they need not exist yet
};

// These report to the calling thread's ledger, if it has one.
void noteInput(const std::string& path);
void noteOutput(const std::string& path, const std::string& role = "");

// The absolute path without links, "." or "..". Neither the file nor its folder need exist.
std::string resolvedPath(const std::string& path);

}  // namespace partita
