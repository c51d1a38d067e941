// The activity classifier's data: recordings of sensors in CSV files, with a row for each sample.
#include <fmt/ranges.h>
#include <strings.h>

#include <algorithm>
#include <cmath>

#include "base/rounding.h"
#include "compiler/partition/wording.h"
#include "compiler/tasks/settings.h"
#include "tools/cli/command.h"
#include "tools/cli/train/classes.h"
#include "tools/cli/train/csv.h"
#include "tools/cli/train/data_files.h"
#include "tools/cli/train/split.h"

namespace partita::cli {
namespace {

using Names = std::vector<std::string>;

struct Session {
  std::string file;
  std::vector<float> samples;  // time x features
  Names activities;            // one for each sample, until `labels` has their numbers
  Ints labels;

  std::set<int64_t> classes() const { return {labels.begin(), labels.end()}; }
};

bool isAmong(const std::string& name, const Names& names) {
  return std::ranges::any_of(
      names, [&](const std::string& one) { return strcasecmp(one.c_str(), name.c_str()) == 0; });
}

size_t columnNamed(const Csv& csv, const std::string& name) {
  if (std::ranges::count(csv.columns, name) > 1) {
    fail(ErrorCode::kInvalidFile, "{}: several columns are named '{}'", csv.path, name);
  }
  const size_t column = std::ranges::find(csv.columns, name) - csv.columns.begin();
  if (column < csv.columns.size()) return column;
  fail(ErrorCode::kInvalidFile, "{}: there is no column '{}'; there are '{}'", csv.path, name,
       fmt::join(csv.columns, "', '"));
}

// The one that the option names, or else the first that has one of the usual names.
std::optional<size_t> columnFor(const Csv& csv, const Arguments& arguments, std::string_view option,
                                const Names& usual) {
  if (arguments.has(option)) return columnNamed(csv, arguments.text(option));
  for (size_t column = 0; column < csv.columns.size(); ++column) {
    if (isAmong(csv.columns[column], usual)) return column;
  }
  return std::nullopt;
}

// Such as "Time (s)", "timestamp_ms", or the "Unnamed: 0" under which pandas saves an index again.
bool isClock(const std::string& name) {
  const std::string firstWord = name.substr(0, name.find_first_of(" _([:"));
  return isAmong(name, {"", "index", "t"}) || isAmong(firstWord, {"time", "timestamp", "unnamed"});
}

// Every column of numbers that is not the label, the session or a clock.
Names featureColumns(const Csv& csv, std::optional<size_t> label, std::optional<size_t> session) {
  Names names;
  for (size_t column = 0; column < csv.columns.size(); ++column) {
    const auto hasNumber = [&](const Csv::Row& row) { return csv.number(row, column).has_value(); };
    if (column != label && column != session && std::ranges::any_of(csv.rows, hasNumber) &&
        !isClock(csv.columns[column])) {
      names.push_back(csv.columns[column]);
    }
  }
  if (names.empty()) fail(ErrorCode::kInvalidFile, "{}: it has no column of features", csv.path);
  return names;
}

// The first file decides `features`, if that is empty. Without a column for them, a file is one
// session, and its label is `folder`.
void addSessions(const Csv& csv, const std::string& folder, const Arguments& arguments,
                 Names& features, std::vector<Session>& sessions) {
  const auto label = columnFor(csv, arguments, "--label-column", {"label", "activity", "class"});
  const auto id = columnFor(csv, arguments, "--session-column", {"session", "session_id"});
  if (!label && folder.empty()) {
    fail(ErrorCode::kInvalidFile, "{}: give --label-column; the columns are '{}'", csv.path,
         fmt::join(csv.columns, "', '"));
  }
  if (features.empty()) features = featureColumns(csv, label, id);
  std::vector<size_t> columns;
  for (const std::string& name : features) columns.push_back(columnNamed(csv, name));
  std::map<std::string, size_t> positions;
  for (const Csv::Row& row : csv.rows) {
    const auto [position, isNew] = positions.emplace(id ? row.cells[*id] : "", sessions.size());
    if (isNew) sessions.push_back({csv.path});
    Session& session = sessions[position->second];
    session.activities.push_back(label ? row.cells[*label] : folder);
    if (session.activities.back().empty()) {
      fail(ErrorCode::kInvalidFile, "{}:{}: the label is empty", csv.path, row.line);
    }
    for (const size_t column : columns) {
      const std::optional<double> value = csv.number(row, column);
      if (!value) {
        fail(ErrorCode::kInvalidFile, "{}:{}: column '{}' has '{}', which is not a finite number",
             csv.path, row.line, csv.columns[column], printable(row.cells[column]));
      }
      session.samples.push_back(static_cast<float>(*value));
    }
  }
}

class Sessions : public Dataset {
 public:
  explicit Sessions(Arguments& arguments)
      : window_(tasks::positiveCount(arguments, "--prediction-window", tasks::kUsualWindow)),
        length_(tasks::positiveCount(arguments, "--sequence-length", tasks::kUsualSequence)),
        features_(arguments.list("--feature-columns")) {
    sessions_ = readSplit<Session>(arguments,
                                   [&](const std::string& root) { return read(root, arguments); });
    for (size_t i = 0; i < sessions_.training.size(); ++i) {
      const int64_t windows = std::ssize(sessions_.training[i].labels) / window_;
      sessionOf_.insert(sessionOf_.end(), divideUp(windows, length_), i);
    }
    fmt::print(stderr, "features: {}\n", printable(fmt::to_string(fmt::join(features_, ", "))));
    arguments.add("--features", std::to_string(features_.size()));
    addStatistics(arguments);
  }

  size_t size() const override { return sessionOf_.size(); }

  // Each example starts at a random sample of its session. A short one is padded.
  Tensors batch(std::span<const size_t> examples, const Random& random) override {
    const int64_t width = std::ssize(features_);
    std::vector<float> samples;
    Ints labels;
    for (const size_t example : examples) {
      const Session& session = sessions_.training[sessionOf_[example]];
      const int64_t windows = std::min(length_, std::ssize(session.labels) / window_);
      const auto start =
          static_cast<int64_t>(randomBelow(session.labels.size() - windows * window_ + 1, random));
      const auto first = session.samples.begin() + start * width;
      samples.insert(samples.end(), first, first + windows * window_ * width);
      samples.insert(samples.end(), (length_ - windows) * window_ * width, 0);
      for (int64_t i = 0; i < length_; ++i) {
        labels.push_back(i < windows ? labelOf(session, start + i * window_) : -1);
      }
    }
    const int64_t count = std::ssize(examples);
    const Ints shape{count, length_ * window_, width};
    return {{"samples", api::Tensor(PARTITA_FLOAT32, shape, samples.data())},
            {"labels", integerTensor({count, length_}, labels)}};
  }

  std::string validate(training::Trainer& trainer) const override {
    Accuracy accuracy;
    for (const Session& session : sessions_.validation) {
      Ints labels(session.labels.size() / window_);
      for (int64_t i = 0; i < std::ssize(labels); ++i) labels[i] = labelOf(session, i * window_);
      const Ints shape{std::ssize(labels) * window_, std::ssize(features_)};
      const api::Tensor samples(PARTITA_FLOAT32, shape, session.samples.data());
      trainer.resetState();
      accuracy.add(trainer.predict({{"samples", samples}}).front().second, labels);
    }
    return accuracy.text();
  }

 private:
  std::vector<Session> read(const std::string& root, Arguments& arguments) {
    std::vector<Session> sessions;
    for (const auto& file : filesIn(root, {".csv", ".tsv"})) {
      const std::filesystem::path inside = file.lexically_relative(root);
      addSessions(readCsv(file), inside.has_parent_path() ? inside.begin()->string() : "",
                  arguments, features_, sessions);
    }
    const size_t tooShort = std::erase_if(
        sessions, [&](const Session& session) { return std::ssize(session.activities) < window_; });
    if (sessions.empty()) {
      fail(ErrorCode::kInvalidFile, "{}: no session has the {} samples of one --prediction-window",
           root, window_);
    }
    if (tooShort > 0) {
      warn(fmt::format("{}: left out {} shorter than one window", root,
                       countOf(tooShort, "session")));
    }
    if (classes_.count() == 0) {
      Names names;
      for (const Session& session : sessions) {
        std::ranges::unique_copy(session.activities, std::back_inserter(names));
      }
      classes_ = Classes(names, arguments);
      classes_.checkForClassifier(root);
    }
    for (Session& session : sessions) {
      for (const std::string& activity : std::exchange(session.activities, {})) {
        session.labels.push_back(classes_.numberOf(activity, session.file));
      }
    }
    return sessions;
  }

  // The commonest in the window.
  int64_t labelOf(const Session& session, int64_t start) const {
    Ints counts(classes_.count());
    for (const int64_t label : std::span(session.labels).subspan(start, window_)) ++counts[label];
    return std::ranges::max_element(counts) - counts.begin();
  }

  // Has the network bring each feature to a mean of 0 and a variance of 1.
  void addStatistics(Arguments& arguments) const {
    const auto meanOf = [&](size_t feature, const auto& term) {
      double sum = 0;
      double count = 0;
      for (const Session& session : sessions_.training) {
        for (size_t i = feature; i < session.samples.size(); i += features_.size(), ++count) {
          sum += term(session.samples[i]);
        }
      }
      return sum / count;
    };
    for (size_t feature = 0; feature < features_.size(); ++feature) {
      const double mean = meanOf(feature, std::identity());
      const double variance = meanOf(feature, [&](double x) { return (x - mean) * (x - mean); });
      arguments.add("--feature-mean", fmt::to_string(mean));
      arguments.add("--feature-scale", fmt::to_string(variance > 0 ? 1 / std::sqrt(variance) : 1));
    }
  }

  int64_t window_, length_;
  Names features_;
  Classes classes_;
  Split<Session> sessions_;
  // A session gives as many examples as it takes to cover it.
  std::vector<size_t> sessionOf_;
};

}  // namespace

std::unique_ptr<Dataset> readSessions(Arguments& arguments, const training::Context& /*context*/) {
  return std::make_unique<Sessions>(arguments);
}

}  // namespace partita::cli
