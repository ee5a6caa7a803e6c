"""Scales images down to a provider's limits."""

from base64 import b64decode, b64encode
from io import BytesIO

from PIL import Image as Pillow
from PIL import ImageOps
from pydantic import SecretStr

from agents_stream.core.errors import Fault, ModelError
from agents_stream.models.chat import Image

# Decoding takes four bytes a pixel, however small the file is.
MAX_PIXELS = 80_000_000


def fit(image: Image, max_side: int, max_base64: int) -> Image:
    """Return the image, scaled down if it is over the limits. Raises ModelError."""
    encoded = image.base64.get_secret_value()
    try:
        with Pillow.open(BytesIO(b64decode(encoded))) as opened:
            if max(opened.size) <= max_side and len(encoded) <= max_base64:
                return image
            if opened.width * opened.height > MAX_PIXELS:
                raise Pillow.DecompressionBombError
            return _scaled(opened, max_side, max_base64)
    except OSError:
        if len(encoded) <= max_base64:
            return image  # the provider may be able to read what Pillow can't
        cause = "it is too large, and can't be read to scale it down"
    except Pillow.DecompressionBombError:
        cause = f"it has over {MAX_PIXELS:,} pixels"
    raise ModelError(Fault.REJECTED, f"an image can't be sent: {cause}")


def _scaled(opened: Pillow.Image, side: int, max_base64: int) -> Image:
    opened.thumbnail((side, side))
    picture = ImageOps.exif_transpose(opened).convert("RGBA")
    # JPEG has no transparency. Use a white background, so that dark text stays readable.
    picture = Pillow.alpha_composite(Pillow.new("RGBA", picture.size, "white"), picture)
    picture = picture.convert("RGB")
    while True:
        picture.save(saved := BytesIO(), "JPEG", quality=90)
        if len(encoded := b64encode(saved.getvalue()).decode()) <= max_base64:
            return Image("image/jpeg", SecretStr(encoded))
        side = max(picture.size) * 3 // 4
        picture.thumbnail((side, side))
