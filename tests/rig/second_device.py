"""A device that computes on the processor, and refuses a processor's tensors where CUDA does.

Where there is a GPU, that is the second device. PyTorch cannot take a backend out again, so `install`
is for a process of its own.
"""

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "emulated"
EMULATED = not torch.cuda.is_available()
DEVICE = f"{NAME}:0" if EMULATED else "cuda:0"

aten = torch.ops.aten
_ON_PROCESSOR = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_COPIES = (aten._copy_from.default, aten._copy_from_and_resize.default)
_INDEXING = (aten.index, aten.index_put_, aten._index_put_impl_)
_libraries = []

operations = set()
"""The names of those that have run on the device."""


def install():
    if not EMULATED:
        return
    _setup_privateuseone_for_python_backend(NAME)
    _libraries.extend([everything := torch.library.Library("_", "IMPL"), own := torch.library.Library("aten", "IMPL")])
    everything.fallback(_run, "PrivateUse1")
    # These choose a kernel by the device's name before any fallback is asked.
    for op in (aten.convolution.default, aten.convolution_backward.default):
        own.impl(op, lambda *args, op=op, **kwargs: _run(op, *args, **kwargs), "PrivateUse1")
    clone = torch.UntypedStorage.clone  # for `deepcopy`, as the device has no allocator
    torch.UntypedStorage.clone = lambda self: (
        _storage_for(clone(self.memory)) if hasattr(self, "memory") else clone(self)
    )


def _storage_for(memory):
    storage = torch._C._construct_storage_from_data_pointer(memory.data_ptr(), torch.device(DEVICE), memory.nbytes())
    storage.memory = memory
    return storage


def _is_here(item):
    return isinstance(item, torch.Tensor) and item.device.type == NAME


def _memory_of(item):
    """The processor's tensor that holds its values."""
    if isinstance(item, torch.device):
        return torch.device("cpu")
    if isinstance(item, torch.UntypedStorage):
        return item.memory
    if not _is_here(item):
        return item
    place = item.untyped_storage().memory, item.storage_offset(), item.shape, item.stride()
    return torch.empty(0, dtype=item.dtype).set_(*place)


def _point(tensor, at, storages):
    """Makes `tensor` of the device stand for `at`. Views of one storage keep sharing it."""
    memory = at.untyped_storage()
    storage = storages.get(id(memory))
    if storage is None or storage.nbytes() != memory.nbytes():
        storage = _storage_for(memory)
    place = storage, at.storage_offset(), at.shape, at.stride()
    aten.set_.source_Storage_storage_offset.redispatch(_ON_PROCESSOR, tensor, *place)
    return tensor


def _check(op, args, kwargs):
    """Scalars may be anywhere, and so may the indices into a tensor of the device."""
    given = [args[0], *args[2:]] if op.overloadpacket in _INDEXING else [args, kwargs]
    for item in tree_leaves(given):
        if isinstance(item, torch.Generator) or (isinstance(item, torch.Tensor) and item.dim() and not _is_here(item)):
            raise RuntimeError(
                f"expected all tensors to be on {NAME}, but {op} was given a {type(item).__name__} on cpu"
            )


def _run(op, *args, **kwargs):
    if op in _COPIES:
        _memory_of(args[1]).copy_(_memory_of(args[0]))
        return args[1]
    _check(op, args, kwargs)
    operations.add(op.overloadpacket.__name__)
    given, storages = {}, {}

    def take(item):
        memory = _memory_of(item)
        if _is_here(item) or isinstance(item, torch.UntypedStorage):
            storage = item.untyped_storage() if _is_here(item) else item
            given[id(memory)], storages[id(storage.memory)] = item, storage
        return memory

    def give(item):
        if not isinstance(item, torch.Tensor):
            return item
        tensor = given[id(item)] if id(item) in given else torch._C._acc.create_empty_tensor((0,), item.dtype)
        return _point(tensor, item, storages)

    args, kwargs = tree_map(take, (args, kwargs))
    # A number that was given for a tensor arrives as a number again, which only another overload may take.
    numbers = (
        isinstance(item, int | float) and str(kind.type) == "Tensor"
        for item, kind in zip(args, op._schema.arguments, strict=False)
    )
    return tree_map(give, (op.overloadpacket if any(numbers) else op)(*args, **kwargs))
