"""What the stored samples were made from. Model-written."""

DOCUMENTS = [
    "The loom stood by the window, and the weaver counted 1,204 threads.",
    "",
    "Größe, Maß und Gewicht. 猫が好き。 नमस्ते दुनिया 🦉",
    "def weave(threads):\r\n    return [thread for thread in threads]  # <|endoftext|>\n",
    "warp and weft " * 40,
]
