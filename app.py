"""The page, as a Hugging Face Space starts it. CORR_DEMO_GALLERY names the gallery."""

from corr_demo.cli import main

if __name__ == "__main__":
    main(["serve"])
