"""For `smoke_test.py`: a PDF file that references CJK fonts without embedding them."""

# The font, its CMap, its character collection, and a text.
_PAGES = (
    ("STSong-Light", "UniGB-UCS2-H", "GB1", "发票金额"),
    ("MSung-Light", "UniCNS-UCS2-H", "CNS1", "發票金額"),
    ("HeiseiMin-W3", "UniJIS-UCS2-H", "Japan1", "ご請求書"),
    ("HYSMyeongJo-Medium", "UniKS-UCS2-H", "Korea1", "청구금액"),
    ("STSong-Light", "UniGB-UCS2-H", "GB1", ""),
)
PAGE_COUNT = len(_PAGES)


def build_cjk_pdf() -> bytes:
    """Return a page for each character collection and an empty one. PDFium adds the xref table."""
    kids = " ".join(f"{3 + 2 * index} 0 R" for index in range(PAGE_COUNT))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {PAGE_COUNT}/Kids[{kids}]/MediaBox[0 0 120 40]>>",
    ]
    for name, cmap, ordering, text in _PAGES:
        descendant = (
            f"<</Type/Font/Subtype/CIDFontType0/BaseFont/{name}"
            f"/CIDSystemInfo<</Registry(Adobe)/Ordering({ordering})/Supplement 2>>"
            f"/FontDescriptor<</Type/FontDescriptor/FontName/{name}/Flags 6>>>>"
        )
        font = f"/Subtype/Type0/BaseFont/{name}/Encoding/{cmap}/DescendantFonts[{descendant}]"
        resources = f"/Resources<</Font<</F<</Type/Font{font}>>>>>>"
        content = f"BT/F 20 Tf 10 12 Td<{text.encode('utf-16-be').hex()}>Tj ET"
        objects.append(f"<</Type/Page/Parent 2 0 R{resources}/Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(content)}>>stream\n{content}\nendstream")
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF\n".encode()
