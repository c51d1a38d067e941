#include <new>

#include "base/replacing_file.h"
#include "runtime/api/boundary.h"
#include "schemas/artifact_header.h"

namespace partita::runtime {
namespace {

// For when there is no memory for an error either.
PartitaError outOfMemory{PARTITA_RESOURCE_EXHAUSTED, "out of memory", true};

PartitaError* describeCurrent(const char* place) {
  const auto make = [place](ErrorCode code, const char* message) {
    return new PartitaError{static_cast<PartitaStatus>(code),
                            place != nullptr ? fmt::format("{}: {}", place, message) : message};
  };
  try {
    throw;
  } catch (const WriteError& error) {
    PartitaError* described = make(error.code(), error.what());
    described->systemError = error.cause();
    return described;
  } catch (const Error& error) {
    return make(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return make(ErrorCode::kResourceExhausted, "out of memory");
  } catch (const std::exception& error) {
    return make(ErrorCode::kInternal, error.what());
  } catch (...) {
    return make(ErrorCode::kInternal, "a callback threw an exception");
  }
}

}  // namespace

PartitaError* currentError(const char* place) noexcept {
  try {
    return describeCurrent(place);
  } catch (...) {
    return &outOfMemory;
  }
}

}  // namespace partita::runtime

const char* partita_version() { return partita::format::kPartitaVersion; }

uint32_t partita_format_version() { return partita::format::kFormatVersion; }

PartitaStatus partita_error_code(const PartitaError* error) {
  return error != nullptr ? error->code : PARTITA_OK;
}

const char* partita_error_message(const PartitaError* error) {
  return error != nullptr ? error->message.c_str() : "";
}

int32_t partita_error_errno(const PartitaError* error) {
  return error != nullptr ? error->systemError : 0;
}

void partita_error_free(PartitaError* error) {
  if (error != nullptr && !error->isPermanent) delete error;
}
