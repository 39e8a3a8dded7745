"""The published models that `import` knows by name, each file pinned by revision and hash."""

from dataclasses import dataclass

from vsr_train.backbones.download import PinnedFile, PinnedFolder

WEIGHTS_NAME = "model.pth"


@dataclass(frozen=True)
class Published:
    terms: str
    checkpoint: PinnedFolder
    lm: PinnedFolder
    tokenizer: PinnedFolder


_LRS3 = Published(
    terms=(
        "The lrs3-19.1 checkpoint and its language model, by Pingchuan Ma and others, are for NON-COMMERCIAL "
        "use only: research, private study and benchmarking. The licence is at "
        "https://github.com/mpc001/Visual_Speech_Recognition_for_Multiple_Languages/blob/master/LICENSE. "
        "The weights come from a third party's mirrors on Hugging Face."
    ),
    checkpoint=PinnedFolder(
        "LRS3_V_WER19.1",
        "https://huggingface.co/Amanvir/LRS3_V_WER19.1/resolve/c0b413f56b164565865a63f00774ee55a9738cc5",
        {
            "model.json": PinnedFile(
                5_512, "e062e8c58579f54cb51087e639e674781189809905db4162efe0fe1325356d4f"
            ),
            WEIGHTS_NAME: PinnedFile(
                1_001_908_942, "e740cef369abeabd0ba2c18e37a0661342e1d94d432d6caa77755a11821d8fe3"
            ),
        },
    ),
    lm=PinnedFolder(
        "lm_en_subword",
        "https://huggingface.co/Amanvir/lm_en_subword/resolve/f4e39b6d0904b2a900c53a2fff0377796c797bdc",
        {
            "model.json": PinnedFile(951, "6e2d2004e4066af3e5a3d74c53b0d648fd53904da07178671d1cbe28a206d548"),
            WEIGHTS_NAME: PinnedFile(
                215_076_928, "c75aa39020dec98f432c8689b145d3f4cc407d4daa90a0c64202386c34f83c18"
            ),
        },
    ),
    tokenizer=PinnedFolder(
        "unigram5000",
        "https://raw.githubusercontent.com/mpc001/auto_avsr/182b62837773ab01052d4ac21ef1d2203ea7d267/spm/unigram",
        {
            "unigram5000.model": PinnedFile(
                327_113, "2c1d648ccf5fdce6612ecbea2ffbd1cab5aabc90458781186175c3911c4bdb1e"
            ),
            "unigram5000_units.txt": PinnedFile(
                73_778, "29001d967ad290e28f6f1d7d47e07e314354bf67d3b1f494e936fa2fed9a9122"
            ),
        },
    ),
)
PUBLISHED = {"lrs3-19.1": _LRS3}
