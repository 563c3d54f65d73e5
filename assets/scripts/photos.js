// Takes a photo from the file chooser, a drop, the clipboard or the camera. The server says whether it is one.
// A `data-slot` attribute names the choice that a photo goes to, and `place` puts it there.
function takePhotos(visit, place = (photo, slot) => visit.choose({ [slot]: photo, points: [], rival: "" })) {
  const { form } = visit;

  async function take(file, slot = freeSlot()) {
    const limit = window.gradio_config.max_file_size;
    if (file.size > limit) return visit.say(`Cannot read ${file.name}: it is over ${limit >> 20} MB.`, "refused");
    try {
      const id = photoStore.add(new Blob([await file.arrayBuffer()])); // a copy, since the file may move or change
      place({ id, name: file.name ?? "photo" }, slot);
    } catch {
      visit.say(`Cannot read ${file.name}: it is a folder, or it has gone.`, "refused");
    }
  }

  async function takeAll(files, slot) {
    for (const file of [...files].slice(0, form.querySelector("[multiple]") ? Infinity : 1)) await take(file, slot);
  }

  function freeSlot() {
    const slots = [...form.querySelectorAll(".sources")].map((each) => each.dataset.slot);
    const inUse = form.querySelector("[multiple]") && document.activeElement.closest("[data-slot]");
    if (inUse) return inUse.dataset.slot;
    return slots.find((slot) => !visit.choices[slot]?.id) ?? slots.at(-1);
  }

  async function paste(slot) {
    const [item] = await navigator.clipboard.read().catch(() => []);
    const type = item?.types.find((each) => each.startsWith("image/"));
    if (type) take(new File([await item.getType(type)], "pasted photo"), slot);
    else visit.say("The clipboard has no picture that the browser may read. Copy one, and try Ctrl+V.", "refused");
  }

  async function shoot(slot) {
    const [dialog, video] = [form.querySelector("dialog"), form.querySelector("video")];
    try {
      video.srcObject = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment", width: 1920 } });
    } catch (error) {
      return visit.say(`The camera cannot be used: ${error.message}`, "refused");
    }
    dialog.showModal();
    dialog.onclose = () => video.srcObject.getTracks().forEach((track) => track.stop());
    dialog.querySelector(".cancel").onclick = () => dialog.close();
    dialog.querySelector(".shutter").onclick = () => {
      if (!video.videoWidth) return;
      const canvas = Object.assign(document.createElement("canvas"), { width: video.videoWidth, height: video.videoHeight });
      canvas.getContext("2d").drawImage(video, 0, 0);
      canvas.toBlob((blob) => take(new File([blob], "camera photo"), slot), "image/jpeg", 0.95);
      dialog.close();
    };
  }

  for (const sources of form.querySelectorAll(".sources")) {
    const [chooser, choose, camera, clipboard] = sources.querySelectorAll("input, button");
    const { slot } = sources.dataset;
    choose.onclick = () => chooser.click();
    chooser.onchange = () => takeAll(chooser.files, slot).then(() => (chooser.value = ""));
    // Browsers offer these two only on a secure connection.
    Object.assign(camera, { hidden: !navigator.mediaDevices, onclick: () => shoot(slot) });
    Object.assign(clipboard, { hidden: !navigator.clipboard?.read, onclick: () => paste(slot) });
  }

  function receive(event, files) {
    if (!form.offsetWidth || !files.length) return;
    event.preventDefault();
    takeAll(files, event.type === "drop" ? event.target.closest("[data-slot]")?.dataset.slot : undefined);
  }

  document.addEventListener("paste", (event) => receive(event, event.clipboardData.files));
  document.addEventListener("drop", (event) => receive(event, event.dataTransfer.files));
  document.addEventListener("dragover", (event) => form.offsetWidth && event.preventDefault());
}
