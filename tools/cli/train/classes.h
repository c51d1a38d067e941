// The classes in a data set, and a classifier's score.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "tools/cli/train/dataset.h"

namespace partita::cli {

// How often a label occurs, and where it first does.
struct Occurrences {
  size_t count = 0;
  std::string place;
};
// By their spelling in the data.
using Labels = std::map<std::string, Occurrences>;

Option similarLabelsOption();

// Sorted names, each once. Labels that look the same, as an accent does in either Unicode form, are
// one class. Similar ones, such as "a" and "A.", may be one or two, so --similar-labels must say.
class Classes {
 public:
  Classes() = default;
  // Adds them to `arguments`, as --class-names.
  Classes(const Labels& labels, Arguments& arguments);

  int64_t count() const { return std::ssize(names_); }
  // Fails, about `place`, if they cannot be what a classifier was meant to tell apart.
  void checkForClassifier(const std::string& place) const;
  // An unknown label is an error about `place`.
  int64_t numberOf(const std::string& label, const std::string& place) const;

 private:
  // Equal for the labels of one class.
  std::string keyOf(const std::string& label) const;

  bool merges_ = false;
  std::vector<std::string> names_;
  std::map<std::string, int64_t> numbers_;  // by key
};

// Counts the rows of probabilities whose largest is at the label.
class Accuracy {
 public:
  void add(const api::Tensor& probabilities, std::span<const int64_t> labels);
  std::string text() const;

 private:
  int64_t right_ = 0, all_ = 0;
};

}  // namespace partita::cli
