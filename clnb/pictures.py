"""A picture as a viewer shows it. Data sets, `predict` and the photo commands all read by this."""

import numpy as np
from PIL import ExifTags, Image, ImageOps

DEPTHS = (8, 10, 12, 16)


def depth(largest: float) -> int:
    """The bits that a camera used of a 16-bit file, judged by its largest value."""
    return next((bits for bits in DEPTHS if largest < 2**bits), DEPTHS[-1])


def upright(image: Image.Image) -> Image.Image:
    """Turned as its EXIF says and laid on white: 8-bit grey or RGB, or deep grey as it came."""
    image.load()
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:  # or it would copy a large photo
        image = ImageOps.exif_transpose(image) or image
    if image.mode[0] in "IF":
        return image
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def upright_rgb(image: Image.Image) -> Image.Image:
    """`upright`, in 8-bit RGB whatever its depth."""
    image = upright(image)
    if image.mode[0] in "IF":  # convert() would clip these to white or to black
        values = np.nan_to_num(np.asarray(image)).clip(0)
        if image.mode == "F" and values.max() <= 1:
            values = (values * 255).round()
        values = values.astype(np.int64) >> (depth(values.max()) - 8)
        image = Image.fromarray(values.clip(0, 255).astype(np.uint8))
    return image if image.mode == "RGB" else image.convert("RGB")
