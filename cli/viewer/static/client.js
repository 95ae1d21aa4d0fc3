// Requests to the server.

const ACTIVITY_POLL_MS = 500;

/** Return the JSON reply to a GET of `path`, or to a POST of `body`. Throw the server's error. */
export async function fetchJson(path, body) {
  const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const response = await fetch(path, options).catch(() => {
    throw new Error("The viewer has stopped. Start it again with relayloop view.");
  });
  if (response.status === 400) throw new Error((await response.json()).error);
  if (!response.ok) throw new Error(`HTTP ${response.status}. The terminal has the details.`);
  return response.json();
}

/** Return the frame of `request`. Until then, pass the server's activity to `onActivity`. */
export async function fetchFrame(request, onActivity) {
  const startTime = performance.now();
  let isPending = true;
  const timer = setInterval(async () => {
    const { activity } = await fetchJson("api/activity").catch(() => ({}));
    const seconds = Math.round((performance.now() - startTime) / 1000);
    if (isPending && activity) onActivity(`${activity}… ${seconds} s`);
  }, ACTIVITY_POLL_MS);
  try {
    return await fetchJson("api/frame", request);
  } finally {
    isPending = false;
    clearInterval(timer);
    onActivity("");
  }
}
