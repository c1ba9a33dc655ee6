"""How files of well-known kinds start, as regular expressions over their first bytes."""

# By the names of Pillow's plugins.
IMAGES = {
    "Png": rb"\x89PNG",
    "Jpeg": rb"\xff\xd8\xff",
    "WebP": rb"RIFF....WEBP",
    "Gif": rb"GIF8[79]a",
    "Bmp": rb"BM.{13}\0\0\0",
    "Tiff": rb"II[*+]\0|MM\0[*+]",
    "Avif": rb"....ftypavi[fs]",
}
SOUNDS = {
    "WAV": rb"(RIF[FX]|RF64)....WAVE",
    "FLAC": rb"fLaC",
    "Ogg": rb"OggS",
    "AIFF": rb"FORM....AIF[FC]",
    "MP3": rb"ID3[\2-\4]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
}
COMPRESSED = (
    rb"(?P<gzip>\x1f\x8b\x08)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
    rb"|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))"
    rb"|(?P<xz>\xfd7zXZ\x00)"
)
ZIP = rb"PK\x03\x04"
TAR = rb"(?s:.{257})ustar(?:\x0000|  \0)"
SEVEN_ZIP_OR_RAR = rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07"
