"""Translates between an op's names: the *op type* that tests give, its current name, and those of its kernels."""

from __future__ import annotations

from no_grad_lint.paddle.op_definitions import OpDefinitions

# The current name of each op with a gradient that tests know by a legacy one. It serves where the op definitions are
# missing, as in a vendor's tree without its submodule. New ops get no legacy name, so it does not grow.
_CURRENT_NAMES = {
    **{f"elementwise_{name}": name for name in ("add", "fmax", "fmin", "heaviside")},
    **{f"reduce_{name}": name for name in ("amax", "amin", "max", "mean", "min", "prod", "sum")},
    **{f"{name}_interp_v2": f"{name}_interp" for name in ("bicubic", "bilinear", "linear", "nearest", "trilinear")},
    **{f"{name}_v2": name for name in ("diag", "expand", "expand_as", "matmul")},
    **{f"{name}2": name for name in ("reshape", "squeeze", "transpose", "unsqueeze")},
    **{f"hard_{name}": f"hard{name}" for name in ("shrink", "sigmoid", "swish")},
    "bilinear_tensor_product": "bilinear",
    "brelu": "hardtanh",
    "crop_tensor": "crop",
    "determinant": "det",
    "elementwise_div": "divide",
    "elementwise_max": "maximum",
    "elementwise_min": "minimum",
    "elementwise_mod": "remainder",
    "elementwise_mul": "multiply",
    "elementwise_sub": "subtract",
    "fill_any": "fill",
    "flatten_contiguous_range": "flatten",
    "graph_send_recv": "send_u_recv",
    "graph_send_ue_recv": "send_ue_recv",
    "graph_send_uv": "send_uv",
    "grid_sampler": "grid_sample",
    "hierarchical_sigmoid": "hsigmoid_loss",
    "lookup_table_v2": "embedding",
    "mean": "mean_all",
    "mul": "matmul_with_flatten",
    "slogdeterminant": "slogdet",
    "softmax_with_cross_entropy": "cross_entropy_with_softmax",
    "sum": "add_n",
    "top_k_v2": "topk",
    "uniform_random_inplace": "uniform_inplace",
    "yolov3_loss": "yolo_loss",
}
_OP_TYPES = {name: op_type for op_type, name in _CURRENT_NAMES.items()}


def current_name(op_type: str, definitions: OpDefinitions | None) -> str:
    """Return the name that an op type has today, without the underscore that marks an op as working in place."""
    if definitions is None:
        return _CURRENT_NAMES.get(op_type, op_type)
    return definitions.current_name(op_type).removesuffix("_")


def op_type_of(name: str, definitions: OpDefinitions | None) -> str:
    """Return the op type by which tests know the op that has this current name."""
    if definitions is None:
        return _OP_TYPES.get(name, name)
    return definitions.op_type(name)
