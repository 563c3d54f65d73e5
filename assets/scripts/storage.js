// What outlives a reload: a tab's choices in sessionStorage, and its photos, which are too large for that, in IndexedDB.
// A browser may forbid either, and the visit then lasts as long as the page.
const PHOTO_LIFETIME_MS = 24 * 3600_000;

const memory = {
  read(name) {
    try {
      return JSON.parse(sessionStorage.getItem(`corr-demo ${name}`));
    } catch {}
  },
  write(name, value) {
    try {
      sessionStorage.setItem(`corr-demo ${name}`, JSON.stringify(value));
    } catch {}
  },
};

const photoStore = (() => {
  const blobs = new Map();
  const database = new Promise((resolve, reject) => {
    const request = indexedDB.open("corr-demo");
    request.onupgradeneeded = () => request.result.createObjectStore("photos");
    request.onsuccess = () => resolve(request.result);
    request.onerror = reject;
  });

  const run = (action) =>
    database
      .then((opened) => {
        const request = action(opened.transaction("photos", "readwrite").objectStore("photos"));
        return new Promise((resolve, reject) => {
          request.transaction.oncomplete = () => resolve(request.result);
          request.transaction.onabort = reject;
        });
      })
      .catch(() => {});

  // An id is the time when the photo was chosen, so those that closed tabs left behind are one range.
  run((photos) => photos.delete(IDBKeyRange.upperBound(Date.now() - PHOTO_LIFETIME_MS)));
  return {
    add(blob) {
      const id = Date.now() + Math.random();
      blobs.set(id, blob);
      run((photos) => photos.put(blob, id));
      return id;
    },
    get: async (id) => blobs.get(id) ?? run((photos) => photos.get(id)),
    delete(id) {
      blobs.delete(id);
      run((photos) => photos.delete(id));
    },
    clear: () => run((photos) => photos.clear()),
  };
})();

// The visitor's own photos, wherever they are among the choices. Only a photo's id is a number.
const ownPhotos = (choices) =>
  typeof choices?.id === "number" ? [choices] : Object.values(choices instanceof Object ? choices : {}).flatMap(ownPhotos);

const newEditId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

document.addEventListener("click", async (event) => {
  const link = event.target.closest("a.log-out");
  if (!link) return;
  event.preventDefault();
  await photoStore.clear();
  try {
    sessionStorage.clear();
  } finally {
    location.replace(link.href);
  }
});
