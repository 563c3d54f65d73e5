// A visit to one form. It holds the visitor's choices, sends them whenever they change, and draws the reply.
//
// A named control is a choice. A `data-choose` attribute has further choices as JSON, which are made when its element
// is used, and `data-reveal` names what to scroll to once they are answered.
class Visit {
  #shown; // the choices behind the last answer
  #isDrawn;
  #request;
  #hasChanged;
  #toReveal;
  #photoIds = new Set();
  extras = () => ({}); // what else goes with each request

  constructor(form, kept = "Your photo and choices are kept.") {
    this.form = form;
    this.kept = kept;
    this.album = form.querySelector(".album");
    this.choices = memory.read(form.id) ?? {};
    this.#shown = memory.read(`${form.id} answered`) ?? {};
    this.#setControls();
    form.addEventListener("submit", (event) => event.preventDefault());
    form.addEventListener("input", ({ target }) => target.name && this.#use(target, { [target.name]: valueOf(target) }));
    form.addEventListener("click", ({ target }) => {
      const button = target.closest("button");
      if (button?.dataset.choose) this.#use(button, {});
      if (button?.dataset.download) this.download(button, { download: button.dataset.download });
      if (button?.matches(".dismiss")) this.say();
      if (button?.matches(".log-in")) location.reload();
    });
  }

  // One request runs at a time, so no answer overtakes another. Only a new photo cuts a running one short.
  choose(changes = {}) {
    if (this.#isRefused) this.say();
    const before = ownPhotos(this.choices);
    this.choices = { ...this.choices, ...changes };
    this.#keep();
    this.#hasChanged = true;
    if (before.some((photo) => !ownPhotos(this.choices).includes(photo))) this.#request?.abort();
    if (!this.#request) this.#answerAll();
  }

  say(words = "", kind = "") {
    const notice = this.form.querySelector(".notice");
    notice.dataset.kind = kind;
    if (notice.firstElementChild.textContent !== words) notice.firstElementChild.textContent = words;
  }

  call(endpoint, more = {}, signal = new AbortController().signal) {
    const held = () => [...this.album.children, ...document.querySelectorAll("[data-hash]")].map((each) => each.dataset.hash ?? each.id);
    const choices = () => ({ ...this.choices, ...this.extras(), edition: this.form.edition, held: held(), ...more });
    return call(endpoint, choices, signal, (error) => {
      if (error instanceof LoggedOut) this.say(`Your login has ended, as it does when the server restarts. ${this.kept}`, "logged-out");
      else this.say(`${error.message} ${this.kept} Trying again…`, "waiting");
    }).finally(() => this.#isRefused || this.say());
  }

  draw(panels) {
    const focused = this.form.contains(document.activeElement) && document.activeElement.id;
    for (const [id, html] of Object.entries(panels)) document.getElementById(id).innerHTML = html;
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }

  get #isRefused() {
    return this.form.querySelector(".notice").dataset.kind === "refused";
  }

  #use({ dataset }, changes) {
    this.#toReveal = dataset.reveal;
    this.choose({ ...JSON.parse(dataset.choose ?? "{}"), ...changes });
  }

  async #answerAll() {
    this.form.ariaBusy = true;
    while (this.#hasChanged) {
      this.#hasChanged = false;
      this.#request = new AbortController();
      try {
        const reply = await this.call(this.form.id, {}, this.#request.signal);
        if (!this.#hasChanged) this.#show(reply);
      } catch (error) {
        if (!this.#hasChanged) this.#goBack(error);
      }
    }
    this.#request = null;
    this.form.ariaBusy = false;
  }

  #show(reply) {
    const { panels, settled, fixtures = {}, photos = [], album = "" } = reply;
    for (const [id, [hash, html]] of Object.entries(fixtures)) {
      if (!document.getElementById(id)) continue; // its tab is not on the page yet, and will ask for it
      this.draw({ [id]: html });
      document.getElementById(id).dataset.hash = hash;
    }
    this.#shown = this.choices = { ...this.choices, ...settled };
    this.#keep();
    for (const photo of [...this.album.children]) if (!photos.includes(photo.id)) photo.remove();
    this.album.insertAdjacentHTML("beforeend", album);
    this.draw(panels);
    this.#isDrawn = true;
    if (this.#toReveal) reveal(this.form.querySelector(this.#toReveal));
    this.#toReveal = null;
    this.form.dispatchEvent(new CustomEvent("answered", { detail: reply }));
  }

  // After a refusal, it asks again with as much as can be kept: all but a bad photo, or else the last answered choices.
  #goBack({ message, cause: photo }) {
    this.say(message, "refused");
    const refused = this.choices;
    const slot = SLOTS.find((each) => photo && refused[each]?.id === photo.id && this.#shown[each]?.id !== photo.id);
    if (slot) {
      const { points, rival } = this.#shown;
      this.choices = { ...refused, [slot]: this.#shown[slot] };
      if (haveSamePhotos(this.choices, this.#shown)) Object.assign(this.choices, { points, rival });
    } else if (refused !== this.#shown) this.choices = this.#shown;
    else if (!this.#isDrawn && Object.keys(refused).length) this.choices = this.#shown = {};
    this.#hasChanged = this.choices !== refused;
    this.#keep();
  }

  #keep() {
    memory.write(this.form.id, this.choices);
    memory.write(`${this.form.id} answered`, this.#shown);
    const needed = new Set([...ownPhotos(this.choices), ...ownPhotos(this.#shown)].map(({ id }) => id));
    for (const id of this.#photoIds) if (!needed.has(id)) photoStore.delete(id);
    this.#photoIds = needed;
    this.form.classList.toggle("outdated", !haveSamePhotos(this.choices, this.#shown));
    this.#setControls();
  }

  #setControls() {
    for (const control of this.form.querySelectorAll("[name]")) {
      const value = this.choices[control.name];
      if (control.type === "radio") control.checked = value ? control.value === value : control.defaultChecked;
      else if (control.type === "checkbox") control.checked = value ?? control.defaultChecked;
      else if (control.value !== String(value)) control.value = value ?? control.defaultValue ?? "";
      if (control.type === "range") control.parentElement.querySelector("output").value = control.value;
    }
  }

  async download(button, choices) {
    button.ariaBusy = true;
    try {
      const { name, content } = await this.call(this.form.id, choices);
      const href = URL.createObjectURL(new Blob([Uint8Array.from(atob(content), (byte) => byte.charCodeAt())]));
      Object.assign(document.createElement("a"), { href, download: name }).click();
      setTimeout(URL.revokeObjectURL, 60_000, href);
    } catch (error) {
      this.say(error.message, "refused");
    }
    button.ariaBusy = false;
  }
}

// Has the tabs ask again, apart from one that `knows` already.
const announceChange = (knows) => dispatchEvent(new CustomEvent("taught", { detail: knows }));

const SLOTS = ["photo", "first", "second"]; // the choices that are photos
const photoIn = (choices, slot) => choices[slot]?.id ?? choices[slot]?.example;
const haveSamePhotos = (one, other) => SLOTS.every((slot) => photoIn(one, slot) === photoIn(other, slot));
const valueOf = (control) => ({ checkbox: control.checked, range: control.valueAsNumber })[control.type] ?? control.value;

function reveal(element) {
  const { top } = element.getBoundingClientRect();
  if (top < 0 || top > innerHeight / 3) element.scrollIntoView();
  if (document.activeElement === document.body) element.focus({ preventScroll: true });
}
