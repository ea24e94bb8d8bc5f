"""`torch.nn.parallel`."""

from typing import Any

from fgrad.compat.torch._refusals import missing_names, unsupported
from fgrad.compat.torch.nn.modules import Module
from fgrad.distributed import DataParallel as _DataParallel

__getattr__ = missing_names(__name__)


class DistributedDataParallel(_DataParallel, Module):
    """The arguments after `process_group` only tune PyTorch's speed, and have no effect."""

    def __init__(
        self,
        module: Module,
        device_ids: Any = None,
        output_device: Any = None,
        *,
        broadcast_buffers: bool = True,
        process_group: None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
    ) -> None:
        unsupported(
            "DistributedDataParallel",
            device_ids=device_ids or None,
            output_device=output_device,
            process_group=process_group,
        )
        super().__init__(module, broadcast_buffers=broadcast_buffers)
