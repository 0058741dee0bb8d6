"""Export Keras 3 networks to TFLite files, as people do, for record_litert.py.

Usage: litert_export.py FOLDER [NAME...]

It needs the tensorflow-cpu and keras packages. Weights are random, since memory does not depend on them. The files go
to FOLDER/fit, whose models the litert target's rules and constants may be fitted to, and to FOLDER/held-out.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import applications, layers

VOCABULARY = 8000


def application(build: Callable[..., Any], side: int, **options: Any) -> Any:
    return build(weights=None, input_shape=(side, side, 3), **options)


def chain(shape: tuple[int, ...], *steps: Any, dtype: str = "float32", batch: int | None = None) -> Any:
    return keras.Sequential([keras.Input(shape, batch_size=batch, dtype=dtype), *steps])


def encode(x: Any, blocks: int, heads: int) -> Any:
    width = x.shape[-1]
    for _ in range(blocks):
        y = layers.LayerNormalization()(x)
        x = x + layers.MultiHeadAttention(heads, width // heads)(y, y)
        y = layers.Dense(4 * width, activation="gelu")(layers.LayerNormalization()(x))
        x = x + layers.Dense(width)(y)
    return layers.Dense(10)(layers.GlobalAveragePooling1D()(x))


def text_transformer(length: int, width: int, blocks: int) -> Any:
    tokens = keras.Input((length,), dtype="int32")
    return keras.Model(tokens, encode(layers.Embedding(VOCABULARY, width)(tokens), blocks, width // 64))


def vision_transformer(side: int, width: int, blocks: int) -> Any:
    image = keras.Input((side, side, 3))
    patches = layers.Reshape((-1, width))(layers.Conv2D(width, 16, strides=16)(image))
    return keras.Model(image, encode(patches, blocks, width // 64))


def unet(shape: tuple[int, ...], widths: list[int], transposed: bool) -> Any:
    rank = f"{len(shape) - 1}D"
    convolution = getattr(layers, "Conv" + rank)
    x = image = keras.Input(shape)
    skips = []
    for width in widths:
        skips.append(convolution(width, 3, padding="same", activation="relu")(x))
        x = getattr(layers, "MaxPooling" + rank)(2)(skips[-1]) if rank == "2D" else convolution(width, 2, strides=2)(skips[-1])
    for skip in reversed(skips):
        if transposed:
            x = getattr(layers, f"Conv{rank}Transpose")(skip.shape[-1], 2, strides=2)(x)
        else:
            x = layers.UpSampling2D(interpolation="bilinear")(x)
        x = convolution(skip.shape[-1], 3, padding="same", activation="relu")(layers.Concatenate()([x, skip]))
    return keras.Model(image, convolution(2, 1, activation="softmax")(x))


def video(frames: int, side: int) -> Any:
    steps = [layers.Conv3D(width, 3, strides=(1, 2, 2), padding="same", activation="relu") for width in (16, 32, 64)]
    return chain((frames, side, side, 3), *steps, layers.GlobalAveragePooling3D(), layers.Dense(20))


def audio(samples: int, dilated: bool) -> Any:
    steps = [layers.Conv1D(64, 5, dilation_rate=2**i if dilated else 1, padding="causal", activation="relu") for i in range(5)]
    return chain((samples, 1), *steps, layers.AveragePooling1D(4), layers.GlobalMaxPooling1D(), layers.Dense(12))


def recurrent(*cells: Any) -> Any:
    return chain((100,), layers.Embedding(VOCABULARY, 128), *cells, layers.Dense(5), dtype="int32", batch=1)


def keywords() -> Any:
    steps = [layers.SeparableConv2D(96, 3, padding="same", activation="relu") for _ in range(5)]
    return chain(
        (98, 40, 1), layers.Conv2D(96, (10, 4), strides=2), *steps, layers.AveragePooling2D(4), layers.Flatten(), layers.Dense(12)
    )


# Each network with its quantization. "hybrid" is the converter's default optimization: int8 weights, float activations.
Networks = dict[str, tuple[Callable[[], Any], str]]
FIT: Networks = {
    "mobilenet_v2": (lambda: application(applications.MobileNetV2, 224), "float"),
    "mobilenet_v3_small": (lambda: application(applications.MobileNetV3Small, 224), "hybrid"),
    "mobilenet": (lambda: application(applications.MobileNet, 160, alpha=0.5), "int16"),
    "text_transformer": (lambda: text_transformer(256, 256, 3), "hybrid"),
    "vision_transformer": (lambda: vision_transformer(224, 192, 3), "int8"),
    "unet": (lambda: unet((256, 256, 3), [16, 32, 64], transposed=True), "float16"),
    "video": (lambda: video(16, 112), "float"),
    "lstm": (lambda: recurrent(layers.LSTM(256)), "float"),
}
HELD_OUT: Networks = {
    "efficientnet_b0": (lambda: application(applications.EfficientNetB0, 224), "float16"),
    "resnet50": (lambda: application(applications.ResNet50, 224), "hybrid"),
    "mobilenet_v3_large": (lambda: application(applications.MobileNetV3Large, 192), "int8"),
    "xception": (lambda: application(applications.Xception, 150, include_top=False), "float"),
    "convnext_tiny": (lambda: application(applications.ConvNeXtTiny, 128), "hybrid"),
    "long_transformer": (lambda: text_transformer(768, 384, 2), "hybrid"),
    "short_transformer": (lambda: text_transformer(64, 512, 2), "float16"),
    "vision_transformer": (lambda: vision_transformer(384, 256, 2), "float"),
    "bilinear_unet": (lambda: unet((320, 320, 3), [24, 48, 96], transposed=False), "int8"),
    "small_unet": (lambda: unet((128, 128, 1), [16, 32], transposed=True), "int16"),
    "volume_unet": (lambda: unet((32, 48, 48, 1), [8, 16], transposed=True), "float"),
    "dilated_audio": (lambda: audio(16000, dilated=True), "float"),
    "audio": (lambda: audio(8000, dilated=False), "hybrid"),
    "keywords": (keywords, "int16"),
    "bidirectional_gru": (lambda: recurrent(layers.Bidirectional(layers.GRU(192))), "hybrid"),
}


def convert(model: Any, quantization: str) -> bytes:
    def samples() -> Iterator[list[Any]]:
        yield [np.random.default_rng(0).random((1, *model.inputs[0].shape[1:]), np.float32)]

    # With Keras's initial weights, activations fade to nothing, and the interpreter refuses the scales that this gives.
    for weight in model.weights:
        if weight.name in ("bias", "beta"):
            weight.assign(keras.random.uniform(weight.shape, 0, 0.5))

    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if quantization != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if quantization == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if quantization in ("int8", "int16"):
        converter.representative_dataset = samples
    if quantization == "int16":
        converter.target_spec.supported_ops = [tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8]
    return bytes(converter.convert())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="the networks to export; the default is all")
    arguments = parser.parse_args()
    for group, networks in {"fit": FIT, "held-out": HELD_OUT}.items():
        (arguments.folder / group).mkdir(parents=True, exist_ok=True)
        for name, (build, quantization) in networks.items():
            if name in arguments.names or not arguments.names:
                keras.backend.clear_session()
                keras.utils.set_random_seed(0)
                (arguments.folder / group / f"{name}_{quantization}.tflite").write_bytes(convert(build(), quantization))


if __name__ == "__main__":
    main()
