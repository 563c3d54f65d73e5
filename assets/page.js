// Gradio's photo box turns away files that the browser has no image type for, which is HEIC on Windows and Linux. It
// cannot preview them either, and it ignores Ctrl+V. These listeners run first, and let the server say what is a photo.
(() => {
  const FILE_INPUT = "#photo input[type=file]";
  let lastDecoded;

  function fill(input, file) {
    const files = new DataTransfer();
    files.items.add(new File([file], file.name, { type: file.type.startsWith("image/") ? file.type : "image/unknown" }));
    input.files = files.files;
  }

  async function take(event, file) {
    if (!file) return;
    event.preventDefault();
    if (!document.querySelector(FILE_INPUT)) {
      document.querySelector("#photo .source-selection button").click(); // back from clipboard mode
      await new Promise(requestAnimationFrame);
    }
    const input = document.querySelector(FILE_INPUT);
    fill(input, file);
    input.dispatchEvent(new Event("change"));
  }

  const before = (name, selector, listener) =>
    document.addEventListener(name, (event) => event.target.closest?.(selector) && listener(event), true);

  before("click", FILE_INPUT, ({ target }) => (target.accept = "image/*,.heic,.heif"));
  before("change", FILE_INPUT, ({ target }) => target.files[0] && fill(target, target.files[0]));
  before("paste", "html", (event) => take(event, event.clipboardData.files[0]));
  before("drop", "#photo", (event) => {
    event.stopPropagation();
    event.target.dispatchEvent(new Event("dragleave", { bubbles: true }));
    take(event, event.dataTransfer.files[0]);
  });

  new MutationObserver(() => {
    const preview = document.querySelector("#photo img");
    const decoded = document.querySelector("#query-photo image")?.getAttribute("href");
    const needsCopy = preview && (!preview.naturalWidth || preview.src.startsWith("data:"));
    if (needsCopy && decoded && decoded !== lastDecoded) preview.src = decoded;
    lastDecoded = decoded;
  }).observe(document.documentElement, { childList: true, subtree: true });
})();
