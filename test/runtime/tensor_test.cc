#include <dlpack/dlpack.h>

#include "test/runtime/workbench.h"

namespace partita::test {
namespace {

TEST_CASE("An impossible shape or stride is refused") {
  const auto create = [](const Ints& shape) { return api::Tensor(PARTITA_FLOAT32, shape); };
  CHECK_THROWS_WITH(create({2, -1}), ContainsSubstring("negative size"));
  CHECK_THROWS_WITH(create({int64_t{1} << 32, int64_t{1} << 32}),
                    ContainsSubstring("past the limit"));
  CHECK_THROWS_WITH(create(Ints(33, 1)), ContainsSubstring("at most 32 axes"));
  CHECK_THROWS_WITH(api::Tensor::borrow(PARTITA_FLOAT32, Ints{1}, nullptr),
                    ContainsSubstring("is null"));
  float element = 0;
  const int64_t size = 3;
  const int64_t stride = INT64_MAX;
  PartitaTensor* tensor = nullptr;
  CHECK_THROWS_WITH(api::check(partita_tensor_borrow(PARTITA_FLOAT32, &size, &stride, 1, &element,
                                                     nullptr, nullptr, &tensor)),
                    ContainsSubstring("overflow"));
}

TEST_CASE_METHOD(Workbench, "A tensor starts as zeros, and a copy of it has another id") {
  api::Tensor tensor(PARTITA_INT16, Ints{2, 3});
  tensor.setLabel("mask");
  CHECK(tensor.toVector<int16_t>() == std::vector<int16_t>(6));
  CHECK(tensor.info().strides[0] == 3);
  tensor.elements<int16_t>()[5] = 9;
  const api::Tensor copy = tensor.copyTo(context, PARTITA_GPU);
  CHECK(copy.info().id != tensor.info().id);
  CHECK(std::string(copy.info().label) == "mask");
  CHECK(copy.copyTo(context, PARTITA_CPU).elements<int16_t>()[5] == 9);
  CHECK_THROWS_WITH(copy.elements<int16_t>(), ContainsSubstring("on the GPU"));
  const api::Tensor wrapped =
      api::Tensor::borrowGpu(context, PARTITA_INT16, Ints{6}, copy.info().data);
  CHECK(wrapped.toVector<int16_t>()[5] == 9);
}

TEST_CASE_METHOD(Workbench, "DLPack shares the elements both ways, and frees them last") {
  const auto owner = std::make_shared<Floats>(Floats{1, 2, 3, 4, 5, 6});
  DLManagedTensorVersioned* exported =
      api::Tensor::borrow(PARTITA_FLOAT32, Ints{2, 3}, owner->data(), owner).toDlpack();
  DLTensor& view = exported->dl_tensor;
  CHECK(view.data == owner->data());
  CHECK(
      (view.dtype.code == kDLFloat && view.dtype.bits == 32 && view.device.device_type == kDLCPU));

  view.device.device_type = kDLCUDA;
  CHECK_THROWS_WITH(api::Tensor::fromDlpack(context, exported),
                    ContainsSubstring("move it to the CPU"));
  view.device.device_type = kDLCPU;
  view.byte_offset = sizeof(float);
  view.shape[1] = 2;
  {
    const api::Tensor imported = api::Tensor::fromDlpack(context, exported);
    CHECK(imported.toVector<float>() == Floats{2, 3, 5, 6});
    CHECK(owner.use_count() == 2);
  }
  CHECK(owner.use_count() == 1);

  const api::Tensor onDevice = floats({1}, {8}).copyTo(context, PARTITA_GPU);
  const api::Tensor back = api::Tensor::fromDlpack(context, onDevice.toDlpack());
  CHECK(back.info().data == onDevice.info().data);
  CHECK(back.toVector<float>() == Floats{8});
}

}  // namespace
}  // namespace partita::test
