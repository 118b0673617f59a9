// Keeps each [data-live] part of the page up to date. Forms lie outside them, and are never touched.
const EVERY_MS = 4000;
const state = document.getElementById("live-state");
const parts = (page) => [...page.querySelectorAll("[data-live]")];
const served = new Map(parts(document).map((part) => [part.id, part.innerHTML]));

// Changes only what differs, so that focus, scroll positions and open details stay as they are.
function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const [olds, news] = [[...old.childNodes], [...fresh.childNodes]];
  news.forEach((child, index) => (olds[index] ? morph(olds[index], child) : old.append(child)));
  for (const child of olds.slice(news.length)) child.remove();
}

// Rows move down as strategies enter, and the focus goes with its link.
function update(part, fresh) {
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const href = focused?.getAttribute("href");
  const links = () => [...part.querySelectorAll("a")];
  const same = () => links().find((link) => link.getAttribute("href") === href);
  morph(part, fresh);
  if (href && !(focused.isConnected && focused.getAttribute("href") === href)) {
    same()?.focus({ preventScroll: true });
  }
}

async function refresh() {
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
  if (!answer.ok) throw new Error(answer.statusText);
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  for (const fresh of parts(page)) {
    const part = document.getElementById(fresh.id);
    if (!part || served.get(fresh.id) === fresh.innerHTML) continue;
    if (getSelection().type === "Range" && getSelection().containsNode(part, true)) continue;
    served.set(fresh.id, fresh.innerHTML);
    update(part, fresh);
  }
}

async function keepUp(wait) {
  try {
    if (!document.hidden) await refresh();
    state.textContent = "";
    wait = EVERY_MS;
  } catch {
    state.textContent = "The page could not be updated, so it may be out of date. Trying again.";
    wait = Math.min(2 * wait, 60000);
  }
  setTimeout(keepUp, wait, wait);
}

setTimeout(keepUp, EVERY_MS, EVERY_MS);
