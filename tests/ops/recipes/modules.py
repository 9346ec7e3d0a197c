"""The modules of torch.nn, in evaluation and in training."""

from support.recipe import Case, given, integers, normal

SGD = {"name": "SGD", "lr": 0.1}
ACTIVATIONS = """
ReLU ReLU6 LeakyReLU ELU CELU SELU GELU Sigmoid LogSigmoid SiLU Mish Softplus Softsign GLU Tanh Hardtanh Hardsigmoid
Hardswish Hardshrink Softshrink Tanhshrink RReLU PReLU Identity Flatten Softmax2d Dropout Dropout1d AlphaDropout
FeatureAlphaDropout
"""

CASES = [
    Case(
        "activations",
        "\n".join(f"nn.{name}(x)" for name in ACTIVATIONS.split())
        + """
        nn.Threshold(x, threshold=0.3, value=-2.0)
        nn.Softmax(x, dim=1)
        nn.Softmin(x, dim=0)
        nn.LogSoftmax(x, dim=-1)
        nn.Unflatten(x, dim=2, unflattened_size=[1, 2])
        nn.CosineSimilarity(x, cos(x), dim=2)
        nn.PairwiseDistance(x, cos(x), p=1.0)
        """,
        x=normal(2, 2, 2),
    ),
    Case(
        "layers",
        """
        linear = nn.Linear(line, in_features=5, out_features=2, bias=False)
        bilinear = nn.Bilinear(line, line, in1_features=5, in2_features=5, out_features=2)
        rows = nn.Embedding(ids, num_embeddings=4, embedding_dim=3, padding_idx=-1)
        slopes = nn.PReLU(line, num_parameters=2)
        conv1 = nn.Conv1d(line, in_channels=2, out_channels=4, kernel_size=2, padding='same', groups=2,
            padding_mode='circular')
        conv2 = nn.Conv2d(image, in_channels=2, out_channels=2, kernel_size=[3, 2], stride=2, padding=[2, 1],
            padding_mode='reflect')
        conv3 = nn.Conv3d(image, in_channels=2, out_channels=1, kernel_size=2, bias=False)
        up1 = nn.ConvTranspose1d(line, in_channels=2, out_channels=4, kernel_size=2, stride=2, output_padding=1,
            groups=2)
        up2 = nn.ConvTranspose2d(image, in_channels=2, out_channels=1, kernel_size=2, padding=1, dilation=2)
        up3 = nn.ConvTranspose3d(image, in_channels=2, out_channels=1, kernel_size=[1, 2, 1])
        batch1 = nn.BatchNorm1d(line, num_features=2)
        batch2 = nn.BatchNorm2d(image, num_features=2, track_running_stats=False, affine=False)
        instance1 = nn.InstanceNorm1d(select(line, 0, 0), num_features=2, affine=True)
        instance2 = nn.InstanceNorm2d(image, num_features=2, track_running_stats=True)
        layer = nn.LayerNorm(line, normalized_shape=[2, 5], bias=False)
        group = nn.GroupNorm(line, num_groups=1, num_channels=2)
        rms = nn.RMSNorm(line, normalized_shape=5)
        """,
        line=normal(1, 2, 5),
        image=normal(2, 2, 3, 2),
        ids=integers(0, 4, 5),
    ),
    Case(
        "pooling and padding",
        """
        largest, places = nn.MaxPool2d(x, kernel_size=2, return_indices=True, ceil_mode=True)
        nn.MaxPool1d(select(x, 0, 0), kernel_size=2, stride=1)
        nn.MaxPool3d(x, kernel_size=2)
        nn.AvgPool2d(x, kernel_size=2, padding=1, count_include_pad=False)
        nn.AdaptiveAvgPool2d(x, output_size=1)
        nn.AdaptiveMaxPool2d(x, output_size=[2, 1])
        nn.Upsample(x, size=[2, 3], mode='nearest-exact')
        nn.UpsamplingNearest2d(x, size=[2, 3])
        nn.UpsamplingBilinear2d(x, size=[2, 3])
        nn.ZeroPad1d(x, padding=[1, -1])
        nn.ConstantPad2d(x, padding=[1, 0, -2, 1], value=3.5)
        nn.ReflectionPad2d(x, padding=1)
        nn.ReplicationPad3d(x, padding=[0, 0, 0, 0, 1, 0])
        nn.CircularPad1d(select(x, 0, 0), padding=1)
        nn.Unfold(x, kernel_size=2)
        """,
        x=normal(1, 2, 3, 2),
    ),
    Case(
        "running statistics",
        """
        conv = nn.Conv2d(x, in_channels=2, out_channels=3, kernel_size=2, bias=False)
        batch = nn.BatchNorm2d(conv, num_features=3, momentum=0.3)
        _active = nn.ReLU(batch, inplace=True)
        average = nn.BatchNorm3d(unsqueeze(_active, 2), num_features=3, momentum=None)
        instance = nn.InstanceNorm2d(conv, num_features=3, affine=True, track_running_stats=True)
        rows = nn.Embedding(ids, num_embeddings=3, embedding_dim=2, padding_idx=0)
        short = nn.Embedding(ids, num_embeddings=3, embedding_dim=2, max_norm=0.2, norm_type=1)
        loss = mean(sin(squeeze(average, 2) + instance + rows + short))
        """,
        epochs=3,
        optimizer=SGD,
        x=normal(2, 2, 3, 3),
        ids=given([0, 2], "int64"),
    ),
    Case(
        "attention",
        """
        scaled_dot_product_attention(q, k, v)
        scaled_dot_product_attention(q, k, v, is_causal=True, scale=0.9)
        scaled_dot_product_attention(q, k, v, seen)
        scaled_dot_product_attention(q, k, v, attn_mask=offsets)
        scaled_dot_product_attention(repeat(q, [1, 2, 1, 1]), k, v, enable_gqa=True)
        """,
        wrt="q k v offsets",
        q=normal(1, 2, 2, 3),
        k=normal(1, 2, 3, 3),
        v=normal(1, 2, 3, 2),
        seen=given([[True, False, True], [False, False, False]], "bool"),
        offsets=given([["-inf", "-inf", "-inf"], [0.5, "-inf", -1]]),
    ),
    Case(
        "multi-head attention",
        """
        plain, averaged = nn.MultiheadAttention(x, x, x, embed_dim=4, num_heads=2, dropout=0.5)
        mixed, heads = nn.MultiheadAttention(x, y, y, padding, True, hidden, False, embed_dim=4, num_heads=2, kdim=3,
            vdim=3, batch_first=True, add_bias_kv=True, add_zero_attn=True)
        _one = select(x, 0, 0)
        single, _none = nn.MultiheadAttention(_one, _one, _one, None, False, embed_dim=4, num_heads=1, bias=False)
        block = nn.TransformerEncoderLayer(x, future, None, True, d_model=4, nhead=2, dim_feedforward=3,
            activation='gelu', batch_first=True, norm_first=True)
        post = nn.TransformerEncoderLayer(x, d_model=4, nhead=1, dim_feedforward=3, bias=False)
        """,
        wrt="x y",
        x=normal(2, 3, 4),
        y=normal(2, 2, 3),
        padding=given([[False, True], [False, False]], "bool"),
        hidden=integers(0, 2, 4, 3, 2, dtype="bool"),
        future=given([[False, True, True], [False, False, True], [False, False, False]], "bool"),
    ),
]
