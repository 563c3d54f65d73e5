// Starts each tab of the page. A tab asks for nothing until it is first shown, and a reload returns to the same one.
const lastTab = memory.read("tab");
const visits = {};
let tabIds;

function lastTabAmong(ids) {
  tabIds = ids;
  return ids.includes(lastTab) ? lastTab : ids[0];
}

// Shows a tab, and returns its visit. Gradio draws a tab only when it is first shown.
async function openTab(id) {
  const inMenu = [...document.querySelectorAll(".overflow-dropdown button")]; // the last ones, on a narrow screen
  (document.querySelector(`[role=tab][data-tab-id=${id}]`) ?? inMenu.at(tabIds.indexOf(id) - tabIds.length)).click();
  if (!visits[id]) await new Promise((resume) => addEventListener(`${id} started`, resume, { once: true }));
  return visits[id];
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
  addEventListener("taught", ({ detail: knows }) => {
    isUpToDate &&= knows === form;
    update();
  });
  if (form.querySelector(".edit-log")) offerEdits(visit);
  queueMicrotask(() => dispatchEvent(new Event(`${form.id} started`)));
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
