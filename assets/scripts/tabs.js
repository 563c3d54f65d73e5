// Starts each tab of the page. A tab asks for nothing until it is first shown, and a reload returns to the same one.
const lastTab = memory.read("tab");
const lastTabAmong = (tabs) => (tabs.includes(lastTab) ? lastTab : tabs[0]);
const visits = {};

// On a narrow screen, Gradio moves the last tabs into a menu.
function openTab(id) {
  const tab = document.querySelector(`[role=tab][data-tab-id=${id}]`);
  (tab ?? document.querySelector(`.overflow-dropdown [data-tab-id=${id}]`))?.click();
}

function startTab(form) {
  const visit = (visits[form.id] = new Visit(form));
  let isUpToDate = false;
  function update() {
    if (!form.offsetWidth) return;
    memory.write("tab", form.id);
    if (!isUpToDate) visit.choose();
    isUpToDate = true;
  }
  new ResizeObserver(update).observe(form);
  addEventListener("taught", () => ((isUpToDate = false), update()));
  if (form.querySelector(".edit-log")) offerEdits(visit);
  return visit;
}

function startCheck(form) {
  const visit = startTab(form);
  form.addEventListener("answered", ({ detail }) => detail.is_running && setTimeout(() => visit.choose(), 1000));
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
  if (form.elements.own) answerWithOwn(visit);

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
    openTab(form.id);
    visit.choose({ label: history.state?.label ?? "", label_page: 0 });
  });
}
