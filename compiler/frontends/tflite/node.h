// An operator of the file, as the function that builds it sees it. A result that is real is
// quantized afterwards if the file declares it so; one that is already stored is left alone.
#pragma once

#include <memory>

#include "compiler/frontends/tflite/importer.h"
#include "compiler/frontends/tflite/quantization.h"
#include "compiler/ir/operand_checks.h"

namespace partita::tflite {

using partita::describe;

class Node {
 public:
  Node(Importer& importer, Frame& frame, const schema::Operator& op)
      : importer_(&importer), frame_(&frame), op_(&op) {}

  Importer& importer() const { return *importer_; }
  Graph& graph() const { return importer_->graph(); }
  const schema::Operator& source() const { return *op_; }
  template <class Table>
  const Table& options() const {
    return optionsOf<Table>(*op_);
  }

  int inputCount() const { return static_cast<int>(listOf(op_->inputs()).size()); }
  int outputCount() const { return static_cast<int>(listOf(op_->outputs()).size()); }
  bool has(int input) const;
  const schema::Tensor& input(int index) const;
  const schema::Tensor& output(int index = 0) const;
  DType outputElement(int index = 0) const { return elementOf(output(index)); }

  Slot slot(int input) const;
  Slots slots(int first = 0) const;
  // The elements as the tensor holds them.
  Value stored(int input) const;
  // Dequantized, if the tensor is quantized.
  Value real(int input) const;
  // Also checks the rank.
  Value real(int input, int rank) const;
  // What real zero is stored as.
  Value storedZero(int input) const;

  // Elements that must be known while compiling. `role` is such as "the axes".
  Ints integers(int input, std::string_view role) const;
  int64_t integer(int input, std::string_view role) const;
  // Elements that decide sizes. They may come from the run, and are checked to be `least` or more.
  Shape sizes(int input, int64_t least = 0) const;
  Dim size(int input) const;

  // Overwrites an input that is a variable, with real or stored elements.
  void update(int input, Value value) const;
  // The same node, whose stored() gives the real or the imaginary part of complex inputs.
  Node onComplexPart(Value Slot::* part) const;
  // Throws if there is an input after the last one that the operator's function asked about.
  void refuseSurplusInputs() const;

 private:
  Importer* importer_;
  Frame* frame_;
  const schema::Operator* op_;
  Value Slot::* complexPart_ = nullptr;
  std::shared_ptr<int> lastAsked_ = std::make_shared<int>(-1);  // shared with the node's copies
};

Value activate(Value x, schema::Activation activation);
// For the real value of the first output. A bound that quantizing it enforces anyway is left out.
Value activateOutput(const Node& node, Value x, schema::Activation activation);
// Likewise for elements that are stored as that output stores them.
Value activateStoredOutput(const Node& node, Value stored, schema::Activation activation);

}  // namespace partita::tflite
