// Records which fields of a file are read, so that nothing in a model is silently ignored.
#pragma once

#include <unordered_set>

#include "compiler/frontends/tflite/model_file.h"

namespace partita::tflite {

// Records the reads of the thread that made it, until it is destroyed.
class FieldReads {
 public:
  explicit FieldReads(const ModelFile& file);
  ~FieldReads();
  FieldReads(const FieldReads&) = delete;
  FieldReads& operator=(const FieldReads&) = delete;

  // Each throws kUnsupported if the table, or one inside it, has a field that is newer than the
  // schema, or one that differs from its default, was not read and is not marked `no_effect`.
  void refuseUnread(const schema::Operator& op) const { check(op, "Operator", true); }
  void refuseUnread(const schema::OperatorCode& code) const { check(code, "OperatorCode", true); }
  void refuseUnread(const schema::Tensor& tensor) const { check(tensor, "Tensor", true); }
  void refuseUnread(const schema::Buffer& buffer) const { check(buffer, "Buffer", true); }
  void refuseUnread(const schema::Signature& entry) const { check(entry, "Signature", false); }
  // Only their own fields count, since they also list what is not compiled.
  void refuseUnread(const schema::Subgraph& graph) const { check(graph, "Subgraph", false); }
  void refuseUnread(const schema::Model& model) const { check(model, "Model", false); }

 private:
  void check(const flatbuffers::Table& table, std::string_view type, bool descends) const;

  const ModelFile& file_;
  std::unordered_set<const void*> reads_;
  std::unordered_set<const void*>* outer_;
};

}  // namespace partita::tflite
