// Starts each tab of the page. A tab asks for nothing until it is first shown, and a reload returns to the same one.
const lastTab = memory.read("tab") ?? "classify";

function startTab(form) {
  const visit = new Visit(form);
  let hasStarted = false;
  new ResizeObserver(() => {
    if (!form.offsetWidth) return;
    memory.write("tab", form.id);
    if (!hasStarted) visit.choose();
    hasStarted = true;
  }).observe(form);
  return visit;
}

function startCompare(form) {
  const visit = startTab(form);
  takePhotos(visit);
  pickPoints(visit);
  lightPairs(form);
  return visit;
}

function startClassify(form) {
  const visit = startCompare(form);
  const methods = form.querySelector("#methods-fold");
  let request;

  async function compareMethods() {
    request?.abort();
    if (!methods.open) return;
    const { signal } = (request = new AbortController());
    visit.draw({ methods: '<p class="aside" role="status">Asking every method…</p>' });
    try {
      visit.draw((await visit.call("methods", {}, signal)).panels);
    } catch (error) {
      if (!signal.aborted) visit.say(error.message, "refused");
    }
  }

  methods.addEventListener("toggle", compareMethods);
  form.addEventListener("answered", () => {
    const { winner, photo } = visit.choices;
    for (const option of form.elements.rival.options) option.disabled = option.value === winner;
    for (const button of form.querySelectorAll("[data-example]")) button.ariaPressed = button.dataset.example === photo.example;
    compareMethods();
  });
}

// Opening a class is a step in the browser's history, so that Back returns to the list.
function startGallery(form) {
  const visit = startTab(form);
  form.elements.search.addEventListener("focus", ({ target }) => target.select());
  form.addEventListener("answered", () => {
    const { label = "" } = visit.choices;
    if (label !== (history.state?.label ?? "")) history.pushState({ label }, "");
  });
  addEventListener("popstate", () => {
    document.querySelector(`[role=tab][data-tab-id=${form.id}]`)?.click();
    visit.choose({ label: history.state?.label ?? "", label_page: 0 });
  });
}
