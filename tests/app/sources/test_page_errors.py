import pytest
from PIL import Image

from app.errors import RequestError
from app.service.service import Service
from app.settings import Settings
from tests.samples import encode_image


@pytest.mark.parametrize(
    ("second_size", "code", "message"),
    [
        ((50, 50), "invalid_option", "^Page 2: region=.* 50 x 50"),
        ((400, 400), "too_large", "^Page 2: .* max_pixels=100,000"),
    ],
    ids=["region", "max_pixels"],
)
def test_error_names_its_page(second_size, code, message):
    first_page, second_page = (Image.new("L", size, 255) for size in ((200, 200), second_size))
    data = encode_image(first_page, "TIFF", save_all=True, append_images=[second_page])
    service = Service.load(Settings(model=["builtin"], max_pixels=100_000))
    with pytest.raises(RequestError, match=message) as raised:
        service.document(data, region=[100, 100, 200, 200])
    assert raised.value.code == code
