// The base class of the generated tables, through which all their accessors go.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include <unordered_set>

namespace partita::tflite {

class TrackedTable : public flatbuffers::Table {
 public:
  // Collects the addresses of the fields that this thread reads. A table is only a view of the
  // file's bytes, so it cannot hold this itself. Set by FieldReads.
  static inline thread_local std::unordered_set<const void*>* reads = nullptr;

  template <class Scalar>
  Scalar GetField(flatbuffers::voffset_t field, Scalar fallback) const {
    record(field);
    return Table::GetField<Scalar>(field, fallback);
  }

  template <class Pointer>
  Pointer GetPointer(flatbuffers::voffset_t field) const {
    record(field);
    return Table::GetPointer<Pointer>(field);
  }

 private:
  void record(flatbuffers::voffset_t field) const {
    if (reads != nullptr) reads->insert(GetAddressOf(field));
  }
};

}  // namespace partita::tflite
