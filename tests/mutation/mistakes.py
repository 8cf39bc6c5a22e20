"""Seeded mistakes in a model or in its inputs."""

import math
import random
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

SMALL = [0, 0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 64, 65]
HUGE = [2**15, 2**16 + 1, 2**20, 2**24, 2**31 - 1, 2**31, 2**32, 2**40, 2**53, 2**62, 2**63 - 1]
FLOATS = [0.0, -0.0, 0.5, -1.0, 2.0, 1e-45, 1e-9, 1e4, 3e9, -3e9, 1e19, 3e38, -3e38]
FLOATS += [math.inf, -math.inf, math.nan]
TEXTS = [b"", b" ", b"\0", b"\xff\xfe", b"...", b"->", b"(", b"a" * 300, "é😀".encode()]
TYPES = [number for number in onnx.TensorProto.DataType.values() if 0 < number <= 26]
MOST_ELEMENTS = 1 << 16


@dataclass
class Lore:
    """What other specimens have: a mistake that looks right gets further."""

    operators: list  # Domain, type and number of inputs.
    attributes: dict  # By operator.


def graphs_in(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            for inner in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield from graphs_in(inner)


class Mutant:
    """Each mistake raises IndexError or ValueError if the model has no place for it."""

    def __init__(self, content, feeds, seed, lore):
        self.rng = random.Random(seed)
        self.lore = lore
        self.model = onnx.load_from_string(content)
        self.feeds = dict(feeds)
        self.content = None  # Set once the bytes have been spoiled.
        self.notes = []

    def make(self):
        """Returns the model's bytes. Mostly it has one mistake."""
        if self.rng.random() < 0.7:
            self.forget_shapes()
        if self.rng.random() < 0.4:
            self.freeze_inputs()
        wanted = self.rng.choice([1, 1, 1, 2, 2, 3])
        while len(self.notes) < wanted and self.content is None:
            (mistake,) = self.rng.choices(list(WEIGHTS), list(WEIGHTS.values()))
            try:
                with np.errstate(all="ignore"):
                    self.notes.append(f"{mistake.__name__}: {mistake(self)}")
            except (IndexError, ValueError):
                continue
        return self.model.SerializeToString() if self.content is None else self.content

    # These two are no mistakes. They move the checks to the run, or to packing and folding.

    def forget_shapes(self):
        keeps_rank = self.rng.random() < 0.5
        for value in [*self.model.graph.input, *self.model.graph.output]:
            if not value.type.HasField("tensor_type"):
                continue
            if not keeps_rank:
                value.type.tensor_type.ClearField("shape")
            for dim in value.type.tensor_type.shape.dim:
                dim.Clear()

    def freeze_inputs(self):
        graph = self.model.graph
        share = self.rng.choice([0.5, 1, 1])
        weights = {weight.name for weight in graph.initializer}
        for value in list(graph.input)[self.rng.choice([0, 1, 1, 1]) :]:
            is_array = isinstance(self.feeds.get(value.name), np.ndarray)
            if is_array and value.name not in weights and self.rng.random() < share:
                array = self.feeds.pop(value.name)
                native = array.astype(array.dtype.newbyteorder("=")) if array.ndim else array
                graph.initializer.append(numpy_helper.from_array(native, value.name))
                graph.input.remove(value)

    def pick(self, items):
        return self.rng.choice(list(items))

    def integer(self, old=0):
        near = [old + 1, old - 1, -old, 2 * old, old + 2]
        number = self.pick(self.pick([SMALL, SMALL, near, HUGE, [-1, -2, -3, -5, -100]]))
        if number >= HUGE[0] and self.rng.random() < 0.3:
            number = -number - self.rng.randrange(2)
        return max(-(2**63), min(number, 2**63 - 1))

    def graphs(self):
        roots = [self.model.graph, *self.model.functions]
        return [graph for root in roots for graph in graphs_in(root)]

    def nodes(self):
        return [node for graph in self.graphs() for node in graph.node]

    def stored_tensors(self):
        tensors = [x for graph in self.graphs() for x in getattr(graph, "initializer", ())]
        tensors += [a.t for n in self.nodes() for a in n.attribute if a.HasField("t")]
        return [tensor for tensor in tensors if not tensor.external_data]

    def tensors(self):
        """Inputs by name, and the model's own."""
        arrays = [name for name, x in self.feeds.items() if isinstance(x, np.ndarray)]
        return arrays + self.stored_tensors()

    def change(self, tensor, change):
        if isinstance(tensor, str):
            array = self.feeds[tensor] = np.asarray(change(self.feeds[tensor]))
            return f"input {tensor} {array.dtype}{list(array.shape)} {array.ravel()[:8]}"
        try:
            old = numpy_helper.to_array(tensor)
        except (KeyError, TypeError) as error:  # An earlier mistake has hit it.
            raise ValueError from error
        array = np.asarray(change(old))
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
        return f"{tensor.name} {array.dtype}{list(array.shape)} {array.ravel()[:8]}"

    def edit_list(self, items, make):
        place = self.rng.randrange(len(items) + 1)
        kind = self.pick(["set"] * 5 + ["fill", "fill", "insert", "drop", "clear", "double"])
        if kind == "set":
            items[place - 1] = make(items[place - 1])
        elif kind == "fill":
            items[:] = [make(items[0])] * len(items)
        elif kind == "insert":
            items.insert(place, make(items[0]) if items else make())
        elif kind == "drop":
            del items[place - 1]
        else:
            items[:] = list(items) * (2 if kind == "double" else 0)
        return list(items)[:10]

    # ---- Attributes

    def attribute_value(self, attribute=None):
        attribute = attribute or self.pick(a for node in self.nodes() for a in node.attribute)
        if attribute.type == AttributeProto.INT:
            now = attribute.i = self.integer(attribute.i)
        elif attribute.type == AttributeProto.FLOAT:
            now = attribute.f = self.pick(FLOATS)
        elif attribute.type == AttributeProto.STRING:
            text = attribute.s
            place = self.rng.randrange(len(text) + 1)
            pieces = [text[:place], self.pick([*TEXTS, text, text[:1]]), text[place + 1 :]]
            now = attribute.s = b"".join(self.pick([pieces, pieces[1:2]]))
        elif attribute.type == AttributeProto.INTS:
            now = self.edit_list(attribute.ints, self.integer)
        elif attribute.type == AttributeProto.FLOATS:
            now = self.edit_list(attribute.floats, lambda _=0: self.pick(FLOATS))
        elif attribute.type == AttributeProto.STRINGS:
            texts = [*TEXTS, *attribute.strings]
            now = self.edit_list(attribute.strings, lambda _=0: self.pick(texts))
        else:
            raise ValueError
        return f"{attribute.name} = {now!r:.200}"

    def borrowed_attribute(self):
        node = self.pick(self.nodes())
        borrowed = self.pick(self.lore.attributes.get(node.op_type, ()))
        own = [attribute for attribute in node.attribute if attribute.name == borrowed.name]
        attribute = own[0] if own else node.attribute.add()
        attribute.CopyFrom(borrowed)
        if attribute.type != AttributeProto.TENSOR and self.rng.random() < 0.5:
            return f"{node.op_type} {self.attribute_value(attribute)}"
        return f"{node.op_type} {helper.printable_attribute(attribute):.200}"

    def one_number_everywhere(self):
        """Huge numbers may cancel, as a window and its padding do."""
        node, number = self.pick(self.nodes()), self.pick([*HUGE, 300, 4097])
        for borrowed in self.lore.attributes.get(node.op_type, ()):
            is_new = all(x.name != borrowed.name for x in node.attribute)
            if is_new and borrowed.ints and self.rng.random() < 0.1:
                node.attribute.append(borrowed)
        chosen = [x for x in node.attribute if (x.ints or x.i > 1) and self.rng.random() < 0.7]
        self.pick(chosen)
        for attribute in chosen:
            own = max(number - self.pick([0, 0, 1]), 0) // self.pick([1, 1, 2])
            if attribute.ints:
                attribute.ints[:] = [own] * len(attribute.ints)
            else:
                attribute.i = own
        return ", ".join(helper.printable_attribute(x)[:80] for x in chosen)

    def lost_attribute(self):
        node = self.pick(self.nodes())
        return node.attribute.pop(self.rng.randrange(len(node.attribute))).name

    def attribute_kind(self):
        attribute = self.pick(a for node in self.nodes() for a in node.attribute)
        attribute.type = self.pick(AttributeProto.AttributeType.values())
        return f"{attribute.name} {attribute.type}"

    # ---- Tensors

    def reshaped(self, array, shape):
        if min(shape, default=0) < 0 or math.prod(shape) > MOST_ELEMENTS:
            raise ValueError
        if array.size == 0 or math.prod(shape) == 0:
            return np.full(shape, "" if array.dtype == object else 0, array.dtype)
        return np.resize(array, shape)

    def shape(self):
        def change(array):
            shape = list(array.shape)
            self.edit_list(shape, lambda old=1: self.pick([*SMALL, old + 1, old - 1]))
            return self.reshaped(array, shape)

        return self.change(self.pick(self.tensors()), change)

    def one_size_everywhere(self, new=None, hollow=None):
        """The tensors still agree with each other."""
        tensors = self.tensors()
        shapes = [self.feeds[x].shape if isinstance(x, str) else x.dims for x in tensors]
        sizes = sorted({size for shape in shapes for size in shape} - {hollow})
        changes = {self.pick(sizes): self.pick([0, 0, 0, *SMALL, 300]) if new is None else new}
        changes |= {} if hollow is None else {hollow: 0}
        new_shapes = [[changes.get(size, size) for size in shape] for shape in shapes]
        if any(math.prod(shape) > MOST_ELEMENTS for shape in new_shapes):
            raise ValueError
        for tensor, shape in zip(tensors, new_shapes, strict=True):
            self.change(tensor, lambda array, shape=shape: self.reshaped(array, shape))
        return changes

    def vast_but_empty(self):
        """A tensor without elements costs nothing, whatever its other sizes."""
        tensor = self.pick(self.tensors())
        shape = list(self.feeds[tensor].shape if isinstance(tensor, str) else tensor.dims)
        if self.rng.random() < 0.6:
            return self.one_size_everywhere(self.pick(HUGE[:-2]), hollow=self.pick(shape))
        vast, hollow = self.rng.sample(range(len(shape)), 2)
        shape[vast], shape[hollow] = self.pick(HUGE[:-2]), 0
        return self.change(tensor, lambda array: self.reshaped(array, shape))

    def element(self):
        def change(array):
            flat = array.copy().ravel()
            place = self.rng.randrange(flat.size)
            if array.dtype.kind in "OU":
                value = self.pick(TEXTS).decode(errors="replace")
            elif array.dtype.kind in "iub":
                value = np.int64(self.integer(int(flat[place]))).astype(array.dtype)
            else:
                value = np.float32(self.pick(FLOATS)).astype(array.dtype)
            flat[self.pick([place, place, slice(None), slice(place, None)])] = value
            return flat.reshape(array.shape)

        return self.change(self.pick(self.tensors()), change)

    def element_type(self):
        """Of one tensor, or of all that have its type."""
        declared = [v.type.tensor_type for v in self.model.graph.input if v.name in self.feeds]
        types = {x.elem_type for x in declared} | {x.data_type for x in self.stored_tensors()}
        old, new = self.pick(sorted(types)), self.pick(TYPES)
        dtype, share = helper.tensor_dtype_to_np_dtype(new), self.pick([0.5, 1, 1])

        def change(array):
            numbers = array.real.astype(np.float64) if array.dtype != object else array.size
            numbers = np.broadcast_to(numbers, array.shape).astype(np.float32)
            return (numbers.astype(str) if dtype.kind == "O" else numbers).astype(dtype)

        for value in self.model.graph.input:
            is_array = isinstance(self.feeds.get(value.name), np.ndarray)
            if is_array and value.type.tensor_type.elem_type == old and self.rng.random() < share:
                self.change(value.name, change)
                value.type.tensor_type.elem_type = new
        for tensor in self.stored_tensors():
            if tensor.data_type == old and self.rng.random() < share:
                self.change(tensor, change)
        for value in self.model.graph.output:
            value.ClearField("type")
        return f"{old} to {new}"

    def tensor_header(self):
        tensor = self.pick(self.stored_tensors())
        if self.rng.random() < 0.3:
            tensor.data_type = self.pick([0, 99, -1, *TYPES])
            return f"{tensor.name} of type {tensor.data_type}"
        return f"{tensor.name} {self.edit_list(tensor.dims, self.integer)}"

    def declaration(self):
        graph = self.pick(x for x in self.graphs() if isinstance(x, onnx.GraphProto))
        value = self.pick([*graph.input, *graph.output])
        kind = self.rng.randrange(4)
        if kind == 0:
            value.type.tensor_type.elem_type = self.pick([0, 99, *TYPES])
        elif kind == 1:
            wrap = self.pick([helper.make_sequence_type_proto, helper.make_optional_type_proto])
            value.type.CopyFrom(wrap(value.type))
        else:
            sizes = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
            self.edit_list(sizes, self.integer)
            value.type.tensor_type.ClearField("shape")
            for size in sizes:
                value.type.tensor_type.shape.dim.add(dim_value=size)
        return " ".join(str(value).split())[:200]

    def members(self):
        name = self.pick(name for name, x in self.feeds.items() if isinstance(x, list))
        members = self.feeds[name] = list(self.feeds[name])
        self.edit_list(members, lambda old=None: np.resize(old, [self.pick(SMALL)]))
        return name

    # ---- The graph

    def wire(self):
        graph = self.pick(self.graphs())
        node = self.pick(graph.node)
        names = [getattr(x, "name", x) for x in [*graph.input, *getattr(graph, "initializer", ())]]
        names += [name for other in graph.node for name in other.output] + ["", ""]
        return f"{node.op_type} {self.edit_list(node.input, lambda _=0: self.pick(names))}"

    def outputs(self):
        node = self.pick(self.nodes())
        self.edit_list(node.output, lambda _=0: self.pick(["", f"new{self.rng.randrange(99)}"]))
        graph = self.model.graph
        made = {name for other in graph.node for name in other.output}
        kept = {value.name for value in graph.output} | set(node.output)
        graph.ClearField("output")
        graph.output.extend(onnx.ValueInfoProto(name=x) for x in sorted(kept & made - {""}))
        return f"{node.op_type} {node.output}"

    def operator(self):
        node = self.pick(self.nodes())
        alike = [x for x in self.lore.operators if x[2] == len(node.input)]
        node.domain, node.op_type, _ = self.pick(alike)
        known = {attribute.name for attribute in self.lore.attributes.get(node.op_type, ())}
        for attribute in [x for x in node.attribute if x.name not in known]:
            node.attribute.remove(attribute)
        for value in self.model.graph.output:
            value.ClearField("type")
        return node.op_type

    def opset(self):
        opset = self.pick(self.model.opset_import)
        opset.version = self.pick([*range(28), self.integer()])
        return opset.version

    # ---- The file

    def flipped_byte(self):
        content = bytearray(self.model.SerializeToString())
        place = self.rng.randrange(min(len(content), self.pick([600, len(content)])))
        content[place] ^= self.pick([1, 2, 4, 8, 16, 32, 64, 128, 255])
        self.content = bytes(content)
        return place

    def cut(self):
        content = self.model.SerializeToString()
        begin = self.rng.randrange(len(content))
        end = self.pick([len(content), begin + self.rng.randrange(1, 9)])
        self.content = content[:begin] + content[end:]
        return begin, end


WEIGHTS = {
    Mutant.attribute_value: 16,
    Mutant.borrowed_attribute: 10,
    Mutant.one_number_everywhere: 6,
    Mutant.lost_attribute: 2,
    Mutant.attribute_kind: 1,
    Mutant.shape: 14,
    Mutant.one_size_everywhere: 10,
    Mutant.vast_but_empty: 7,
    Mutant.element: 16,
    Mutant.element_type: 5,
    Mutant.tensor_header: 1,
    Mutant.declaration: 3,
    Mutant.members: 2,
    Mutant.wire: 7,
    Mutant.outputs: 3,
    Mutant.operator: 3,
    Mutant.opset: 2,
    Mutant.flipped_byte: 5,
    Mutant.cut: 1,
}
