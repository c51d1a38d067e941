#include "compiler/driver/samples.h"

#include <algorithm>
#include <filesystem>

namespace partita {
namespace {

namespace fs = std::filesystem;

// Folders of images also hold notes, thumbnails and expected outputs.
bool isInputFile(const fs::path& path) {
  std::string extension = path.extension();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(letter));
  const std::string name = path.filename();
  const bool isKnown = extension == ".npy" || extension == ".pb" ||
                       std::ranges::count(kImageExtensions, extension) > 0;
  return isKnown && !name.starts_with('.') && !name.starts_with("output_");
}

std::vector<fs::path> inputFilesUnder(const std::string& folder) {
  if (!fs::is_directory(folder))
    fail(ErrorCode::kInvalidFile, "{}: there is no such folder", folder);
  std::vector<fs::path> paths;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (!entry.is_directory() && isInputFile(entry.path())) paths.push_back(entry.path());
  }
  if (paths.empty()) {
    fail(ErrorCode::kInvalidFile, "{}: it holds no .npy, .pb, {} file", folder, kImageFormats);
  }
  std::ranges::sort(paths);
  return paths;
}

Constant readChecked(const fs::path& path, const InputSlot& slot, const InputReader& reader) {
  Constant value = reader.read(path, &slot);
  const auto fits = [](int64_t size, int64_t wanted) { return wanted < 0 || size == wanted; };
  if (value.element() != slot.element || !std::ranges::equal(value.shape(), slot.shape, fits)) {
    fail(ErrorCode::kInvalidArgument, "{}: it is {} [{}], but input '{}' takes {} [{}]",
         path.string(), value.element(), describeSizes(value.shape()), slot.name, slot.element,
         describeSizes(slot.shape));
  }
  return value;
}

Feed readSample(const fs::path& folder, const std::vector<fs::path>& files,
                const std::vector<InputSlot>& slots, const InputReader& reader) {
  Feed feed;
  for (size_t i = 0; i < slots.size(); ++i) {
    const auto file = std::ranges::find_if(files, [&](const fs::path& path) {
      return path.stem() == slots[i].name || path.stem() == fmt::format("input_{}", i);
    });
    if (file == files.end()) {
      fail(ErrorCode::kInvalidFile,
           "{0}: input '{1}' has no file\n  each sample is a folder with {1}.npy or input_{2}.npy",
           folder.string(), slots[i].name, i);
    }
    feed.emplace(slots[i].name, readChecked(*file, slots[i], reader));
  }
  return feed;
}

}  // namespace

std::vector<Feed> readSamples(const std::string& folder, const std::vector<InputSlot>& slots,
                              const InputReader& reader) {
  std::vector<Feed> samples;
  std::map<fs::path, std::vector<fs::path>> byFolder;
  for (const fs::path& path : inputFilesUnder(folder)) {
    if (slots.size() == 1) {
      samples.push_back({{slots[0].name, readChecked(path, slots[0], reader)}});
    } else {
      byFolder[path.parent_path()].push_back(path);
    }
  }
  for (const auto& [inner, files] : byFolder) {
    samples.push_back(readSample(inner, files, slots, reader));
  }
  return samples;
}

}  // namespace partita
