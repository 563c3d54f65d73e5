// Gradio's photo box turns away files that the browser has no image type for, which is HEIC on Windows and Linux. It
// cannot preview them either, and it ignores Ctrl+V. These listeners run first, and let the server say what is a photo.
(() => {
  const BOX = ".photo-box";
  const FILE_INPUT = `${BOX} input[type=file]`;
  const lastDecoded = {};

  function fill(input, file) {
    const files = new DataTransfer();
    files.items.add(new File([file], file.name, { type: file.type.startsWith("image/") ? file.type : "image/unknown" }));
    input.files = files.files;
  }

  async function take(event, box, file) {
    if (!box || !file) return;
    event.preventDefault();
    if (!box.querySelector(FILE_INPUT)) {
      box.querySelector(".source-selection button").click(); // back from clipboard mode
      await new Promise(requestAnimationFrame);
    }
    const input = box.querySelector(FILE_INPUT);
    fill(input, file);
    input.dispatchEvent(new Event("change"));
  }

  function boxToPasteIn() {
    const shown = [...document.querySelectorAll(BOX)].filter((box) => box.offsetParent);
    return shown.find((box) => !box.querySelector("img")) ?? shown.at(-1);
  }

  const before = (name, selector, listener) =>
    document.addEventListener(name, (event) => event.target.closest?.(selector) && listener(event), true);

  before("click", FILE_INPUT, ({ target }) => (target.accept = "image/*,.heic,.heif"));
  before("change", FILE_INPUT, ({ target }) => target.files[0] && fill(target, target.files[0]));
  before("paste", "html", (event) => take(event, boxToPasteIn(), event.clipboardData.files[0]));
  before("drop", BOX, (event) => {
    event.stopPropagation();
    event.target.dispatchEvent(new Event("dragleave", { bubbles: true }));
    take(event, event.target.closest(BOX), event.dataTransfer.files[0]);
  });

  new MutationObserver(() => {
    for (const copy of document.querySelectorAll(".uploads image")) {
      const { box } = copy.dataset;
      const preview = document.querySelector(`#${box} img`);
      const needsCopy = preview && (!preview.naturalWidth || preview.src.startsWith("data:"));
      if (needsCopy && copy.id !== lastDecoded[box]) preview.src = copy.getAttribute("href");
      lastDecoded[box] = copy.id;
    }
  }).observe(document.documentElement, { childList: true, subtree: true, attributeFilter: ["id"] });
})();
