// "Make your own". The browser holds the classes and their photos, and sends them with each request that needs them.
const usesOwn = () => Boolean(visits.classify?.choices.own && ownChoices().is_ready);
const ownChoices = () => visits.own?.choices ?? memory.read("own") ?? {};

function lessons() {
  const choices = ownChoices();
  const classes = Array.from({ length: choices.count ?? 2 }, (_, at) => ({
    name: choices[`name${at}`] ?? "",
    photos: choices[`photos${at}`] ?? [],
  }));
  return { classes, on_top: choices.start === "gallery" };
}

function startOwn(form) {
  const visit = startTab(form);
  const cards = [...form.querySelectorAll(".lesson")];
  const button = (name) => form.querySelector(`button.${name}`);
  const most = Number(form.dataset.mostPhotos);
  let announced;

  function choose(changes) {
    visit.choose(changes);
    layOut();
  }

  function layOut() {
    const { classes } = lessons();
    cards.forEach((card, at) => (card.hidden = at >= classes.length));
    button("another").disabled = classes.length === cards.length;
    button("use").disabled = !visit.choices.is_ready;
    button("download").disabled = !visit.choices.can_download;
  }

  function add(photo, slot) {
    if (ownPhotos(visit.choices).length < most) return choose({ [slot]: [...(visit.choices[slot] ?? []), photo] });
    photoStore.delete(photo.id);
    setTimeout(() => visit.say(`Your classifier may have up to ${most} photos, so ${photo.name} was left out.`, "refused"));
  }

  function drop(isUnwanted) {
    const kept = lessons().classes.map(({ photos }, at) => [`photos${at}`, photos.filter((photo) => !isUnwanted(photo, at))]);
    choose(Object.fromEntries(kept));
  }

  // An unfamiliar photo starts a class of its own, on top of the gallery unless the visitor has begun without it.
  visit.invite = async ({ id, name }) => {
    const { classes } = lessons();
    const free = classes.findIndex((each) => !each.photos.length && !each.name);
    const at = free < 0 ? classes.length : free;
    if (at === cards.length) return visit.say(`Your classifier may have up to ${at} classes, so ${name} was left out.`, "refused");
    const start = ownPhotos(visit.choices).length ? visit.choices.start : "gallery";
    const blob = await photoStore.get(id);
    choose({ start, count: Math.max(classes.length, at + 1) });
    if (blob) add({ id: photoStore.add(blob), name }, `photos${at}`);
    form.addEventListener("answered", () => form.elements[`name${at}`].focus(), { once: true });
  };

  visit.extras = () => ({ lessons: lessons() });
  takePhotos(visit, add);
  button("another").onclick = () => choose({ count: lessons().classes.length + 1 });
  button("download").onclick = () => visit.download(button("download"), { as_gallery: true });
  button("start-again").onclick = () => {
    form.querySelectorAll(".own-photos").forEach((photos) => photos.replaceChildren());
    choose(Object.fromEntries(Object.keys(visit.choices).map((name) => [name, null])));
  };
  button("use").onclick = async () => (await openTab("classify")).choose({ own: true, rival: "" });
  form.addEventListener("click", ({ target }) => {
    const [lesson, upload] = JSON.parse(target.closest("[data-drop]")?.dataset.drop ?? "[]");
    if (upload) drop((photo, at) => at === lesson && photo.upload === upload);
  });
  form.addEventListener("answered", ({ detail: { unreadable_photos: unreadable } }) => {
    layOut();
    if (Object.keys(unreadable).length) {
      drop((photo) => photo.upload in unreadable);
      visit.say(Object.values(unreadable).join(" "), "refused");
    } else if (announced !== (announced = JSON.stringify(lessons()))) announceChange(form);
  });
  layOut();
}

function answerWithOwn(visit) {
  const { form } = visit;
  visit.extras = () => ({ lessons: usesOwn() ? lessons() : null });
  form.addEventListener("click", async ({ target }) => {
    if (target.closest(".invitation")) (await openTab("own")).invite(visit.choices.photo);
  });
  form.addEventListener("answered", () => {
    form.querySelector(".own-switch").hidden = !ownChoices().is_ready;
    form.classList.toggle("uses-own", usesOwn());
  });
}
