#include "compiler/frontends/tflite/field_reads.h"

#include <flatbuffers/reflection_generated.h>

#include <algorithm>
#include <utility>

#include "compiler/frontends/tflite/schema_bfbs_generated.h"
#include "compiler/ir/operand_checks.h"

namespace partita::tflite {
namespace {

using flatbuffers::Table;
using reflection::Field;
using reflection::Object;

constexpr std::string_view kNamespace = "partita.tflite.schema.";

const reflection::Schema& definitions() {
  return *reflection::GetSchema(schema::ModelBinarySchema::data());
}

std::string_view nameOf(const Object& type) {
  return type.name()->string_view().substr(kNamespace.size());
}

// The verifier has seen the field. An empty list or string is as good as none.
bool isSet(const Table& table, const Field& field) {
  const auto differs = [&]<class Scalar>(Scalar fallback) {
    return table.GetField<Scalar>(field.offset(), fallback) != fallback;
  };
  switch (field.type()->base_type()) {
    case reflection::Bool:
    case reflection::Byte: return differs(static_cast<int8_t>(field.default_integer()));
    case reflection::Int:
    case reflection::UInt: return differs(static_cast<int32_t>(field.default_integer()));
    case reflection::Long:
    case reflection::ULong: return differs(field.default_integer());
    case reflection::Float: return differs(static_cast<float>(field.default_real()));
    case reflection::String:
    case reflection::Vector:
      return !listOf(table.GetPointer<const flatbuffers::Vector<uint8_t>*>(field.offset())).empty();
    default: return table.CheckField(field.offset());
  }
}

void refuseNewerFields(const Table& table, size_t known, std::string_view type) {
  const size_t end = flatbuffers::ReadScalar<flatbuffers::voffset_t>(table.GetVTable());
  constexpr size_t kEntry = sizeof(flatbuffers::voffset_t);
  // The list of fields starts with two sizes.
  for (size_t id = known; (id + 2) * kEntry < end; ++id) {
    if (!table.CheckField((id + 2) * kEntry)) continue;
    fail(ErrorCode::kUnsupported,
         "Partita does not support field {} of {}; it reads the schema of LiteRT 2.4", id, type);
  }
}

struct Walk {
  const std::unordered_set<const void*>& reads;
  std::span<const uint8_t> file;
  bool descends;

  void checkTable(const Table& table, const Object& type) const {
    refuseNewerFields(table, type.fields()->size(), nameOf(type));
    for (const Field* field : *type.fields()) {
      if (table.CheckField(field->offset())) checkField(table, type, *field);
    }
  }

  void checkField(const Table& table, const Object& type, const Field& field) const {
    const reflection::BaseType kind = field.type()->base_type();
    if (kind == reflection::UType) return;
    if (kind == reflection::Union) return checkUnion(table, field);
    const auto inner = [&] { return definitions().objects()->Get(field.type()->index()); };
    if (kind == reflection::Obj) {
      return checkTable(*table.GetPointer<const Table*>(field.offset()), *inner());
    }
    const auto refuse = [&](std::string_view what) {
      fail(ErrorCode::kUnsupported, "Partita does not support {} {} of {} here", what,
           field.name()->string_view(), nameOf(type));
    };
    // Some of these are enumerations of two members, which a later version may extend.
    if (kind == reflection::Bool && table.GetField<uint8_t>(field.offset(), 0) > 1) {
      refuse("the value of the field");
    }
    if (listOf(field.attributes()).LookupByKey("no_effect") != nullptr) return;
    if (isSet(table, field) && !reads.contains(table.GetAddressOf(field.offset()))) {
      refuse("the field");
    }
    if (!descends || field.type()->element() != reflection::Obj) return;
    using Tables = flatbuffers::Vector<flatbuffers::Offset<Table>>;
    for (const Table* item : *table.GetPointer<const Tables*>(field.offset())) {
      checkTable(*item, *inner());
    }
  }

  void checkUnion(const Table& table, const Field& field) const {
    const int64_t number =
        table.GetField<uint8_t>(field.offset() - sizeof(flatbuffers::voffset_t), 0);
    if (number == 0) return;
    const Table& member = *table.GetPointer<const Table*>(field.offset());
    const auto& members = *definitions().enums()->Get(field.type()->index())->values();
    if (const reflection::EnumVal* known = members.LookupByKey(number)) {
      return checkTable(member, *definitions().objects()->Get(known->union_type()->index()));
    }
    // The schema leaves out tables without fields, so the verifier has skipped this one.
    flatbuffers::Verifier verifier(file.data(), file.size());
    if (!member.VerifyTableStart(verifier)) malformed("the TFLite model is truncated or damaged");
    refuseNewerFields(member, 0, fmt::format("its {}, of type {}", field.name()->str(), number));
  }
};

}  // namespace

FieldReads::FieldReads(const ModelFile& file)
    : file_(file), outer_(std::exchange(TrackedTable::reads, &reads_)) {
  // The file read these when it was opened.
  file.model().version();
  file.model().codes();
}

FieldReads::~FieldReads() { TrackedTable::reads = outer_; }

void FieldReads::check(const Table& table, std::string_view type, bool descends) const {
  const std::string name = fmt::format("{}{}", kNamespace, type);
  Walk{reads_, file_.flatbuffer(), descends}.checkTable(
      table, *definitions().objects()->LookupByKey(name.c_str()));
}

}  // namespace partita::tflite
