from functions.table import READS_LITTLE, area, between, number, real

row = area("fgrad.numpy.fft", "numpy.fft")


def transform(name, shape, **options):
    takes_real = name.startswith(("rfft", "ihfft"))
    crops = "n" in options or "s" in options
    data = real(shape) if takes_real else number(shape)
    return row(name, data, **options).but(shortest=1, slow_gradient=READS_LITTLE * crops)


ROWS = [
    *(transform(name, "a b") for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")),
    transform("fft", "a b", n=3, axis=0, norm="ortho"),
    transform("ifft", "a", n=7, norm="forward"),
    transform("rfft", "a b", n=3, axis=0, norm="forward"),
    transform("irfft", "a", n=9, norm="ortho"),
    transform("hfft", "a", n=3, norm="forward"),
    transform("ihfft", "a", n=6, norm="ortho"),
    *(transform(f"{kind}2", "a b") for kind in ("fft", "ifft", "rfft", "irfft")),
    *(transform(f"{kind}n", "a b c") for kind in ("fft", "rfft")),
    *(
        transform(f"{kind}n", "a b c", s=(6, 3), axes=(2, 0), norm="ortho")
        for kind in ("ifft", "irfft")
    ),
    row("fftshift", number("a b")),
    row("ifftshift", number("a b"), axes=-1),
    row("fftfreq", 7, between(0.5, 2, "")).but(large=0),
    row("rfftfreq", 6, between(0.5, 2, "")).but(large=0),
]
