#include "compiler/frontends/onnx/tensor_reader.h"

#include <charconv>
#include <cstring>
#include <filesystem>

#include "compiler/frontends/onnx/wire.h"

namespace partita::onnx {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMostSparseBytes = int64_t{1} << 30;

std::span<const std::byte> asBytes(std::string_view text) { return std::as_bytes(std::span(text)); }

// Any byte but 0 is true, while the backends rely on 1.
Constant withPlainBools(const Constant& tensor) {
  if (tensor.element() != DType::kBool) return tensor;
  std::vector<std::byte> bytes = tensor.toBytes();
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(byte != std::byte{0});
  return Constant::fromBytes(DType::kBool, tensor.shape(), std::move(bytes));
}

bool holdsFloats(const Field& field) { return field.number == 4 || field.number == 10; }
bool holdsIntegers(const Field& field) {
  return field.number == 5 || field.number == 7 || field.number == 11;
}

// The typed lists as raw_data would hold them. An integer is the bits of one element, or of one
// byte of packed elements.
std::vector<std::byte> joinLists(std::string_view message, DType element) {
  std::vector<std::byte> bytes;
  const auto append = [&](std::span<const std::byte> more) {
    bytes.insert(bytes.end(), more.begin(), more.end());
  };
  forEachField(message, [&](const Field& field) {
    if (holdsFloats(field)) append(asBytes(field.payload));
    if (!holdsIntegers(field)) return;
    field.forEachInteger(
        [&](int64_t bits) { append(std::as_bytes(std::span(&bits, 1)).first(bytesOf(element))); });
  });
  return bytes;
}

uint64_t parseSize(std::string_view text, std::string_view what) {
  uint64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail(ErrorCode::kInvalidFile, "its external data has the {} '{}'", what, text);
  }
  return size;
}

bool isInside(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

// A Hugging Face cache holds the model and its data as links into one other folder, so the data may
// also lie beside the file that the model's own link leads to.
fs::path locateData(const fs::path& model, std::string_view location) {
  const fs::path relative = fs::path(location).lexically_normal();
  const bool staysByName = !relative.empty() && relative.is_relative() &&
                           *relative.begin() != ".." && location.find('\0') == std::string::npos;
  const fs::path path = model.parent_path() / relative;
  if (staysByName) {
    std::error_code error;
    const fs::path target = fs::canonical(path, error);
    if (error) {
      fail(ErrorCode::kInvalidFile, "cannot read its external data {}: {}", path.string(),
           error.message());
    }
    if (isInside(target, fs::canonical(fs::absolute(model).parent_path())) ||
        target.parent_path() == fs::canonical(model).parent_path()) {
      return target;
    }
  }
  fail(ErrorCode::kInvalidFile,
       "its external data '{}' lies outside the model's folder\n  keep the data beside the model",
       location);
}

}  // namespace

DType elementType(int64_t code) {
  switch (code) {
    case 1: return DType::kF32;
    case 2: return DType::kU8;
    case 3: return DType::kI8;
    case 4: return DType::kU16;
    case 5: return DType::kI16;
    case 6: return DType::kI32;
    case 7: return DType::kI64;
    case 8: fail(ErrorCode::kUnsupported, "strings are not supported");
    case 9: return DType::kBool;
    case 10: return DType::kF16;
    case 11: return DType::kF64;
    case 12: return DType::kU32;
    case 13: return DType::kU64;
    case 14:
    case 15: fail(ErrorCode::kUnsupported, "complex numbers are not supported");
    case 16: return DType::kBF16;
    case 17: return DType::kF8E4M3FN;
    case 18: return DType::kF8E4M3FNUZ;
    case 19: return DType::kF8E5M2;
    case 20: return DType::kF8E5M2FNUZ;
    case 21: return DType::kU4;
    case 22: return DType::kI4;
    case 23: return DType::kF4E2M1;
    case 24: return DType::kF8E8M0;
    case 25: return DType::kU2;
    case 26: return DType::kI2;
    case 27:
    case 28: fail(ErrorCode::kUnsupported, "6-bit floats are not supported");
    default: fail(ErrorCode::kInvalidFile, "{} is not an ONNX element type", code);
  }
}

Constant TensorReader::read(const TensorProto& tensor) {
  try {
    return withPlainBools(tensor.isSparse ? readSparse(tensor.message) : readDense(tensor.message));
  } catch (const Error& error) {
    if (tensor.name.empty()) throw;
    throw error.within(fmt::format("tensor '{}'", tensor.name));
  }
}

Constant TensorReader::view(DType element, const Ints& shape, const SourceFile& stored) {
  Constant tensor = Constant::view(element, shape, stored.bytes, stored.owner, true);
  if (element == DType::kU8) byteTensors_[tensor.reshaped({tensor.count()}).identity()] = stored;
  return tensor;
}

Constant TensorReader::unpacked(const Constant& bytes, DType element, const Ints& shape) const {
  const auto stored = byteTensors_.find(bytes.reshaped({bytes.count()}).identity());
  if (stored != byteTensors_.end()) {
    return Constant::view(element, shape, stored->second.bytes, stored->second.owner, true);
  }
  const auto copy = std::make_shared<const std::vector<std::byte>>(bytes.toBytes());
  return Constant::view(element, shape, *copy, copy, true);
}

Constant TensorReader::readDense(std::string_view message) {
  Ints shape;
  int64_t code = 0;
  bool isExternal = false;
  Entries entries;
  std::optional<std::string_view> stored;
  std::string_view floats;
  int64_t floatLists = 0;
  forEachField(message, [&](const Field& field) {
    if (field.number == 1) field.forEachInteger([&](int64_t size) { shape.push_back(size); });
    if (field.number == 2) code = field.integer();
    if (field.number == 9) stored = field.bytes();
    if (field.number == 14) isExternal = field.integer() == 1;
    if (holdsFloats(field) && floatLists++ == 0) floats = field.payload;
    if (field.number != 13) return;
    std::string_view key;
    std::string_view value;
    forEachField(field.bytes(),
                 [&](const Field& part) { (part.number == 1 ? key : value) = part.bytes(); });
    entries[key] = value;
  });
  const DType element = elementType(code);
  if (isExternal) return readExternal(element, shape, entries);
  if (!stored && floatLists == 1) stored = floats;
  if (stored) return view(element, shape, {.bytes = asBytes(*stored), .owner = file_.owner});
  std::vector<std::byte> joined = joinLists(message, element);
  if (bitsOf(element) < 8) joined = Constant::view(element, shape, joined, nullptr, true).toBytes();
  return Constant::fromBytes(element, shape, std::move(joined));
}

Constant TensorReader::readSparse(std::string_view message) {
  Ints shape;
  std::optional<Constant> values;
  Ints indices;
  forEachField(message, [&](const Field& field) {
    if (field.number == 1) values = readDense(field.bytes());
    if (field.number == 2) indices = readDense(field.bytes()).toIntegers();
    if (field.number == 3) field.forEachInteger([&](int64_t size) { shape.push_back(size); });
  });
  if (!values) fail(ErrorCode::kInvalidFile, "a sparse tensor has no values");
  const int64_t width = bytesOf(values->element());
  const Dim count = product(Shape(shape.begin(), shape.end()));
  if (count.value() < 0 || (count * width).value() > kMostSparseBytes) {
    fail(ErrorCode::kResourceExhausted,
         "a sparse tensor of {} elements is past the limit of {} bytes", count, kMostSparseBytes);
  }
  // The indices are either row-major positions or coordinates.
  const Ints sizes = std::ssize(indices) == values->count() ? Ints{count.value()} : shape;
  if (indices.size() != values->count() * sizes.size()) {
    fail(ErrorCode::kInvalidFile, "a sparse tensor has {} indices for {} values", indices.size(),
         values->count());
  }
  std::vector<std::byte> dense(count.value() * width);
  const std::vector<std::byte> elements = values->toBytes();
  auto index = indices.begin();
  for (int64_t i = 0; i < values->count(); ++i) {
    int64_t position = 0;
    for (const int64_t size : sizes) {
      if (*index < 0 || *index >= size) {
        fail(ErrorCode::kInvalidFile, "a sparse tensor has the index {} in an axis of {}", *index,
             size);
      }
      position = position * size + *index++;
    }
    std::memcpy(&dense[position * width], &elements[i * width], width);
  }
  return Constant::fromBytes(values->element(), shape, std::move(dense));
}

Constant TensorReader::readExternal(DType element, const Ints& shape, const Entries& entries) {
  if (!entries.contains("location")) {
    fail(ErrorCode::kInvalidFile, "its external data has no location");
  }
  const SourceFile& data = externalFile(entries.at("location"));
  const Dim bits = product(Shape(shape.begin(), shape.end())) * bitsOf(element);
  const uint64_t offset =
      entries.contains("offset") ? parseSize(entries.at("offset"), "offset") : 0;
  const uint64_t length = entries.contains("length") ? parseSize(entries.at("length"), "length")
                                                     : ceilDiv(bits, 8).value();
  if (offset > data.bytes.size() || length > data.bytes.size() - offset) {
    fail(ErrorCode::kInvalidFile, "it takes {} bytes from offset {}, but {} has only {}", length,
         offset, entries.at("location"), data.bytes.size());
  }
  return view(element, shape, {.bytes = data.bytes.subspan(offset, length), .owner = data.owner});
}

const SourceFile& TensorReader::externalFile(std::string_view location) {
  if (file_.path.empty()) {
    fail(ErrorCode::kInvalidFile,
         "its data is in '{}', which a model in memory has no folder for\n  give the model's path",
         location);
  }
  if (!externalFiles_.contains(location)) {
    externalFiles_[location] = mapSourceFile(locateData(file_.path, location));
  }
  return externalFiles_[location];
}

}  // namespace partita::onnx
