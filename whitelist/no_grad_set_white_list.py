"""Ops whose tests may pass `no_grad_set`: those that PaddlePaddle allowed on the date in VERSION."""

VERSION = "2025.02.07"

# Accepted for good.
NOT_CHECK_OP_LIST = [
    "deformable_conv",
    "kron",
    "row_conv",
]

# Accepted until their tests are repaired.
NEED_TO_FIX_OP_LIST = [
    "affine_channel",
    "affine_grid",
    "backward",
    "batch_norm",
    "complex",
    "conv2d",
    "conv2d_transpose",
    "conv3d",
    "conv3d_transpose",
    "cross_entropy",
    "cross_entropy2",
    "data_norm",
    "deformable_conv_v1",
    "depthwise_conv2d",
    "depthwise_conv2d_transpose",
    "dot",
    "elementwise_add",
    "elementwise_div",
    "elementwise_fmax",
    "elementwise_fmin",
    "elementwise_heaviside",
    "elementwise_max",
    "elementwise_min",
    "elementwise_mul",
    "elementwise_pow",
    "elementwise_sub",
    "fused_elemwise_activation",
    "fused_emb_seq_pool",
    "gru_unit",
    "hierarchical_sigmoid",
    "hsigmoid",
    "huber_loss",
    "instance_norm",
    "kldiv_loss",
    "lod_reset",
    "lookup_table",
    "lookup_table_v2",
    "lstm",
    "matmul",
    "matmul_v2",
    "mul",
    "multiplex",
    "sequence_conv",
    "smooth_l1_loss",
    "spectral_norm",
]
