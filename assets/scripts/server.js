// Calls the server's endpoints. A request that gets no answer is sent again until it does.
const RETRY_MS = 1500;
const PATIENCE_MS = 120_000; // a connection can die without a word
const SLOWEST_BYTES_A_MS = 10;

class Refusal extends Error {} // sending the same again would not help; its `cause` may be a photo
class LoggedOut extends Error {}
class NoAnswer extends Error {}

const patient = (signal, extra = 0) => AbortSignal.any([signal, AbortSignal.timeout(Math.round(PATIENCE_MS + extra))]);

async function post(route, request) {
  const { root, api_prefix } = window.gradio_config;
  let response;
  try {
    response = await fetch(`${root}${api_prefix}/${route}`, { method: "POST", ...request });
    if (response.ok) return await response.json();
  } catch {
    throw new NoAnswer("The server cannot be reached.");
  }
  if (response.status === 401) throw new LoggedOut();
  if (response.status === 404 || response.status === 429 || response.status > 500) throw new NoAnswer("The server is busy or starting.");
  throw new Refusal(`The server turned that down, with error ${response.status}.`);
}

async function upload(photo, signal) {
  const body = new FormData();
  const blob = await photoStore.get(photo.id);
  if (!blob) throw new Refusal(`The server no longer has ${photo.name}. Choose it again.`, { cause: photo });
  body.append("files", blob, "photo");
  [photo.upload] = await post("upload", { body, signal: patient(signal, blob.size / SLOWEST_BYTES_A_MS) });
}

async function callOnce(endpoint, choices, signal, hasResent = false) {
  const photos = ownPhotos(choices);
  await Promise.all(photos.filter((photo) => !photo.upload).map((photo) => upload(photo, signal)));
  const { data: [reply] } = await post(`run/${endpoint}`, {
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ data: [choices] }),
    signal: patient(signal),
  });
  if (reply.resend && !hasResent) {
    for (const photo of photos) delete photo.upload;
    return callOnce(endpoint, choices, signal, true);
  }
  if (reply.reload) location.reload();
  if (reply.reload || reply.busy || reply.resend) throw new NoAnswer("The server is busy.");
  if (reply.error) throw new Refusal(reply.error, { cause: photos.find((photo) => photo.upload === reply.unreadable) });
  return reply;
}

// `choices` is a function, so that each new try sends the latest ones. `onWait` is told why there is a delay.
async function call(endpoint, choices, signal, onWait) {
  while (true) {
    try {
      return await callOnce(endpoint, choices(), signal);
    } catch (error) {
      signal.throwIfAborted();
      if (!(error instanceof NoAnswer || error instanceof LoggedOut)) throw error;
      onWait(error);
      await new Promise((resume) => setTimeout(resume, RETRY_MS));
    }
  }
}
