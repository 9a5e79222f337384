"use strict";
// The server keeps each reading. This script shows one photo, and sends the reader's actions.
const $ = (id) => document.getElementById(id);
const study = JSON.parse($("study").textContent);
const { photos, types, scale } = study;
const mode = document.querySelector("main").dataset.mode; // open, blind or file
const COLOURS = ["#00e5ff", "#ffeb00", "#00e060", "#ffffff", "#d060ff", "#4070ff"];
const AHEAD = 4; // photos that are fetched before they are asked for

let readings = {}; // this reader's, by the photo's hash
let photo, picture; // the one that is shown; its picture is null until it can be seen
let view; // the point in the middle of the screen, and the screen's pixels for one of the photo's
let pointer; // in the photo's pixels
let pen = types[0] ?? null; // the type of a new lesion

const answerOf = (one) => readings[one.sha256] ?? one.model ?? {};
const lesions = () => answerOf(photo).lesions ?? [];
const centre = ([x0, y0, x1, y1]) => ({ x: (x0 + x1) / 2, y: (y0 + y1) / 2 });
const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const colourOf = (type) => COLOURS[Math.max(types.indexOf(type), 0) % COLOURS.length];

/** Make an element. Its children are elements or text, and never markup. */
function element(tag, attributes, ...children) {
  const space = tag === "circle" ? $("view") : document.body;
  const made = document.createElementNS(space.namespaceURI, tag);
  setAttributes(made, attributes).append(...children);
  return made;
}

function setAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function warn(text) {
  $("problem").textContent = text;
  $("problem").hidden = !text;
}

function toast(text) {
  $("toast").textContent = text;
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => ($("toast").textContent = ""), 3000);
}

async function ask(path, options) {
  const response = await fetch(path + location.search, options).catch(() => {
    throw Error("The server has stopped. Run `acnegrade review` again, and open its new address.");
  });
  if (!response.ok) throw Error(await response.text());
  return response;
}

// Pictures

const pictures = new Map(); // promises, the last used at the end

function pictureOf(one) {
  const promise = pictures.get(one) ?? fetchPicture(one);
  pictures.delete(one);
  pictures.set(one, promise);
  promise.catch(() => pictures.delete(one));
  if (pictures.size > 40) {
    const [oldest, dropped] = pictures.entries().next().value;
    dropped.then(({ url }) => URL.revokeObjectURL(url));
    pictures.delete(oldest);
  }
  return promise;
}

async function fetchPicture(one) {
  const response = mode === "file" ? null : await ask(`face/${one.sha256}`);
  const url = response ? URL.createObjectURL(await response.blob()) : one.file;
  const [left, top, right, bottom, width, height] = one.geometry ?? JSON.parse(response.headers.get("Geometry"));
  const image = Object.assign(new Image(), { src: url });
  await image.decode();
  const face = { x: left, y: top, width: right - left, height: bottom - top };
  return { url, image, face, whole: { x: 0, y: 0, width, height } };
}

/** Fetch what comes next, and then the other visits, two at a time so that no action waits. */
function fetchAhead() {
  const own = photo;
  const wanted = [...upcoming().slice(0, AHEAD), ...nearVisits()];
  const work = async () => {
    while (wanted.length && own === photo) await pictureOf(wanted.shift()).then(showThumbnails, () => {});
  };
  work();
  work();
}

function showThumbnails() {
  for (const img of $("visits").querySelectorAll("img:not([src])")) pictures.get(img.photo)?.then(({ url }) => (img.src = url), () => {});
}

// The photo and its marks

/** List the photos that are still to do, from this one on. */
function upcoming() {
  const place = photos.indexOf(photo);
  return [...photos.slice(place + 1), ...photos.slice(0, place)].filter((one) => !readings[one.sha256]?.done);
}

async function show(one) {
  [photo, picture, pointer] = [one, null, null];
  history.replaceState(null, "", `#${one.sha256.slice(0, 12)}`);
  $("view").classList.add("waiting");
  $("whole").removeAttribute("href");
  fillPanel();
  try {
    const found = await pictureOf(one);
    if (one !== photo) return;
    picture = found;
    setAttributes($("face"), { ...found.face, href: found.url });
    $("view").classList.remove("waiting", "bare");
    fit(found.face);
  } catch (error) {
    if (one === photo) warn(error.message);
  }
  requestAnimationFrame(() => setTimeout(fetchAhead)); // once this one is on the screen
}

const zoomToFit = ({ width, height }) => Math.min($("stage").clientWidth / width, $("stage").clientHeight / height);
const isAtFace = () => Math.abs(view.zoom / zoomToFit(picture.face) - 1) < 0.001;

function fit(box) {
  view = { x: box.x + box.width / 2, y: box.y + box.height / 2, zoom: zoomToFit(box) };
  draw();
}

/** Zoom so that the pointer stays where it is on the screen. */
function zoomTo(wanted) {
  const zoom = clamp(wanted, zoomToFit(picture.whole), Math.max(4, 3 * zoomToFit(picture.face)));
  const { x, y } = pointer ?? view;
  moveTo(x + ((view.x - x) * view.zoom) / zoom, y + ((view.y - y) * view.zoom) / zoom, zoom);
}

function moveTo(x, y, zoom = view.zoom) {
  view = { x: clamp(x, 0, picture.whole.width), y: clamp(y, 0, picture.whole.height), zoom };
  loadWhole();
  draw();
}

/** Lay the photo's own pixels over the smaller picture of the face. */
function loadWhole() {
  const href = photo.original ?? `whole/${photo.sha256}${location.search}`;
  const isShowable = mode !== "file" || /\.(jpe?g|png|webp)$/i.test(href);
  if (isShowable && !$("whole").hasAttribute("href")) setAttributes($("whole"), { ...picture.whole, href });
}

/** A ring lies around its lesion, and is never too small to see or to hit. */
const radiusOf = ([x0, y0, x1, y1]) => Math.max(Math.min((x1 - x0 + y1 - y0) / 3.5, picture.face.height / 36), 7 / view.zoom);

function pointed() {
  const away = (lesion) => distance(centre(lesion), pointer);
  const hit = pointer ? lesions().filter((lesion) => away(lesion) <= radiusOf(lesion)) : [];
  return hit.sort((a, b) => away(a) - away(b))[0];
}

function draw() {
  if (!picture) return;
  const [width, height] = [$("stage").clientWidth / view.zoom, $("stage").clientHeight / view.zoom];
  $("view").setAttribute("viewBox", `${view.x - width / 2} ${view.y - height / 2} ${width} ${height}`);
  $("zoom").textContent = `${Math.round(100 * view.zoom)}%`;
  const ring = (lesion, kind) =>
    element("circle", { cx: centre(lesion).x, cy: centre(lesion).y, r: radiusOf(lesion), class: kind, stroke: colourOf(lesion[4]) });
  const [chosen, kept] = [pointed(), new Set(lesions().map((lesion) => `${lesion.slice(0, 4)}`))];
  $("marks").replaceChildren(
    ...(photo.model?.lesions ?? []).filter((one) => !kept.has(`${one.slice(0, 4)}`)).map((one) => ring(one, "removed")),
    ...lesions().flatMap((one) => [ring(one, "shade"), ring(one, one === chosen ? "lesion pointed" : "lesion")]),
  );
  const arm = 12 / view.zoom;
  const arms = [[1, 0], [-1, 0], [0, 1], [0, -1]].map(([x, y]) => `M${pointer?.x + x * arm} ${pointer?.y + y * arm}l${x * arm} ${y * arm}`);
  $("cross").setAttribute("d", pointer?.byKeys ? arms.join("") : "");
  $("view").style.cursor = chosen && mode !== "file" ? "pointer" : "";
}

/** Move the pointer by the keyboard, and the photo with it if it would leave the screen. */
function pointAt({ x, y }) {
  pointer = { x: clamp(x, 0, picture.whole.width), y: clamp(y, 0, picture.whole.height), byKeys: true };
  const [across, down] = [$("stage").clientWidth, $("stage").clientHeight].map((side) => side / 2 / view.zoom);
  if (Math.abs(x - view.x) > across || Math.abs(y - view.y) > down) moveTo(x, y);
  else draw();
}

function pointAtNextMark(step) {
  const marks = [...lesions()].sort((a, b) => centre(a).y - centre(b).y);
  const above = marks.filter((one) => pointer?.byKeys && centre(one).y < pointer.y).length;
  const place = pointed() ? marks.indexOf(pointed()) + step : above - (step < 0);
  if (marks.length) pointAt(centre(marks.at(place % marks.length)));
}

// The panel and the other visits

/** A scale's keys are its own numbers, so that 0 is an IGA of 0. */
const gradeKeys = scale.grades.every((name) => /^\d$/.test(name))
  ? scale.grades
  : scale.grades.map((_, place) => `${place + (scale.first_number ?? 1)}`);

function inWords(one) {
  const { grade, lesions, retake } = answerOf(one);
  const count = readings[one.sha256] ? lesions?.length : one.count;
  return retake ? "retake" : [grade, count != null && plural(count, "lesion")].filter(Boolean).join(", ");
}

function fillPanel() {
  const [answer, reading] = [answerOf(photo), readings[photo.sha256]];
  const button = (key, isPressed, ...parts) => element("button", { "data-key": key, "aria-pressed": isPressed }, ...parts);
  $("place").textContent = `Photo ${photos.indexOf(photo) + 1} of ${photos.length}`;
  $("title").textContent = [photo.subject, photo.visit, photo.view].filter(Boolean).join(" · ") || (photo.image?.split(/[\\/]/).pop() ?? "Blind reading");
  $("subtitle").textContent = [photo.arm && `Arm: ${photo.arm}`, photo.image].filter(Boolean).join(" · ");
  $("doubt").hidden = !photo.reason;
  $("doubt").textContent = `The model ${photo.status === "retake" ? "asks for a retake" : "leaves this one to you"}, as ${photo.reason}.`;
  const verdict = answer.retake ? "retake" : reading?.changed ? "corrected" : "accepted";
  $("state").textContent = reading?.done ? verdict : reading ? "begun" : "not reviewed";
  $("state").className = reading?.done ? "tag good" : "tag";
  $("state").hidden = mode === "file";
  $("grades").replaceChildren(
    ...scale.grades.map((name, place) => {
      const whose = name === photo.model?.grade ? "model: " : photo.plausible?.includes(name) ? "possible: " : "";
      const chance = photo.chances?.length ? `${whose}${Math.round(100 * photo.chances[place])}%` : "";
      return button(gradeKeys[place], name === answer.grade && !answer.retake, element("kbd", {}, gradeKeys[place]), name, element("span", {}, chance));
    }),
  );
  const count = answer.lesions?.length;
  $("count").textContent = count == null ? "Lesions: not counted" : plural(count, "lesion");
  $("types").replaceChildren(
    ...types.map((name) => {
      const own = lesions().filter((lesion) => lesion[4] === name).length;
      return button(`type ${name}`, mode !== "file" && name === pen, element("i", { style: `color: ${colourOf(name)}` }), name, element("span", {}, own));
    }),
  );
  const byCount = count != null && !photo.flags?.includes("by_halves") && scale.count_limits && scale.grades[scale.count_limits.filter((limit) => limit < count).length];
  $("counted").textContent = [
    photo.count != null && photo.count !== count && `The model counted ${photo.count}.`,
    photo.score != null && `Severity score ${photo.score.toFixed(1)}, which only ranks photos.`,
    photo.counts_for?.length && `The visit's count takes from this photo: ${photo.counts_for.join(", ")}.`,
    byCount && byCount !== answer.grade && `On this scale, that many lesions are ${byCount}.`,
  ].filter(Boolean).join(" ");
  fillVisits();
  if (mode !== "file") fillProgress();
  if (mode !== "blind") fillEvidence();
}

function fillProgress() {
  const done = photos.filter((one) => readings[one.sha256]?.done);
  const changed = done.filter((one) => readings[one.sha256].changed).length;
  setAttributes($("progress"), { value: done.length, max: photos.length });
  $("tally").textContent = `${done.length} of ${photos.length} done` + (mode === "open" ? `, ${changed} corrected` : "");
  if (mode !== "open") return;
  let [marked, kept, found] = [0, 0, 0];
  for (const one of done.filter((one) => one.model.lesions && !answerOf(one).retake)) {
    const own = new Set(answerOf(one).lesions?.map((lesion) => `${lesion.slice(0, 4)}`));
    marked += one.model.lesions.length;
    kept += one.model.lesions.filter((lesion) => own.has(`${lesion.slice(0, 4)}`)).length;
    found += own.size;
  }
  $("trust").textContent = marked ? `So far you have kept ${kept} of its ${plural(marked, "mark")}, and added ${found - kept}.` : "";
}

function fillEvidence() {
  const folder = mode === "file" ? "" : `evidence/${photo.sha256}/`;
  const figures = Object.entries(photo.pictures).map(([caption, file]) =>
    element("figure", {}, element("img", { loading: "lazy", src: folder + file, alt: caption }), element("figcaption", {}, caption)),
  );
  const parts = [...photo.evidence.map((text) => element("p", {}, text)), ...figures];
  $("evidence").replaceChildren(...parts, element("small", {}, "In a map, yellow is high. This describes the model, and is no proof of cause."));
  $("why").hidden = !parts.length;
}

/** List the subject's photos in the order of their visits. */
function album() {
  const order = study.visits?.[photo.subject] ?? [];
  const own = order.length ? photos.filter((one) => one.subject === photo.subject) : [];
  return own.sort((a, b) => order.indexOf(a.visit) - order.indexOf(b.visit) || a.photo - b.photo);
}

function visitFigure(one, label, attributes = {}) {
  const img = Object.assign(element("img", { alt: "", ...attributes }), { photo: one });
  const caption = element("figcaption", {}, `${label ? `${label}: ` : ""}${inWords(one)}${readings[one.sha256]?.done ? " ✓" : ""}`);
  const figure = element("figure", { class: one === photo ? "visit current" : "visit" }, img, caption);
  figure.onclick = () => ($("compare").close(), show(one));
  return figure;
}

/** List this view at the first visit, and at those around this one. */
function nearVisits() {
  const alike = album().filter((one) => one.view === photo.view);
  return alike.filter((_, place) => place === 0 || Math.abs(place - alike.indexOf(photo)) <= 2);
}

function fillVisits() {
  const [all, near] = [album(), nearVisits()];
  $("visits").hidden = !photos.some((one) => one.subject);
  $("visits").replaceChildren(
    all.length > 1 ? element("button", { "data-key": "s" }, "Side by side ", element("kbd", {}, "S")) : element("small", {}, "There is no other visit."),
    ...(near.length > 1 ? near : []).map((one) => visitFigure(one, one.visit)),
  );
  showThumbnails();
}

function compareVisits() {
  const all = album();
  const [visits, views] = ["visit", "view"].map((key) => [...new Set(all.map((one) => one[key]))]);
  const cell = (visit, view) => {
    const takes = all.filter((one) => one.visit === visit && one.view === view);
    const figures = takes.map((one) => visitFigure(one, view, { loading: "lazy", src: one.file ?? `face/${one.sha256}` }));
    return element("td", { class: "text" }, ...(takes.length ? figures : [`${view || "This photo"} is missing.`]));
  };
  setAttributes($("compare").lastChild, { style: `--visits: ${visits.length}` }).replaceChildren(
    element("tr", {}, ...visits.map((visit) => element("th", { class: "text" }, `${photo.subject} · ${visit}`))),
    ...views.map((view) => element("tr", {}, ...visits.map((visit) => cell(visit, view)))),
  );
  if (all.length) $("compare").showModal();
}

// Actions

let saving = Promise.resolve();
let isLeaving = false; // until the next photo comes, a key is meant for neither
const FINAL = ["accept", "retake"];

/** Save an action after the earlier ones. The page shows only what has been saved. */
function act(action, details = {}) {
  if (mode === "file") return;
  const body = JSON.stringify({ action, sha256: photo.sha256, bundle: study.bundle, ...details });
  const own = photo;
  isLeaving ||= FINAL.includes(action);
  saving = saving.then(async () => {
    try {
      const headers = { "Content-Type": "application/json" };
      const saved = await (await ask("actions", { method: "POST", headers, body, keepalive: true })).json();
      readings[saved.sha256] = saved.reading;
      warn(saved.problem);
      showSaved(action, saved.sha256 === own.sha256 ? own : photos.find((one) => one.sha256 === saved.sha256));
    } catch (error) {
      warn(`Not saved. ${error.message}`);
    }
    if (FINAL.includes(action)) isLeaving = false;
  });
}

function showSaved(action, one) {
  const isDone = FINAL.includes(action) && one === photo;
  const next = isDone ? upcoming()[0] : action === "undo" && one !== photo && one;
  if (isDone) toast(`Saved: ${inWords(one)}.${next ? "" : " All photos are done, and you can close this page."}`);
  if (action === "undo") toast("Undone.");
  if (next) return show(next);
  fillPanel();
  draw();
}

function addLesion() {
  const { width, height } = picture.whole;
  if (!pointer) return toast("Point at the lesion first, with Shift and the arrows.");
  const seen = $("whole").hasAttribute("href") ? picture.whole : picture.face;
  const isSeen = pointer.x >= seen.x && pointer.y >= seen.y && pointer.x <= seen.x + seen.width && pointer.y <= seen.y + seen.height;
  toast(isSeen ? "" : "That is beside the picture, so nothing was marked.");
  if (!isSeen) return;
  const sides = (photo.model?.lesions ?? []).map(([x0, y0, x1, y1]) => (x1 - x0 + y1 - y0) / 2).sort((a, b) => a - b);
  const half = (sides[sides.length >> 1] ?? picture.face.height / 50) / 2;
  const corners = [-half, half].flatMap((by) => [clamp(pointer.x + by, 0, width), clamp(pointer.y + by, 0, height)]);
  $("view").classList.remove("bare");
  act("add", { lesion: [...corners.map((value) => +value.toFixed(1)), pen] });
}

function changeType() {
  const [lesion, after] = [pointed(), (type) => types[(types.indexOf(type) + 1) % types.length] ?? null];
  if (lesion && types.length) act("retype", { lesion: [...lesion.slice(0, 4), after(lesion[4])] });
  else choosePen(after(pen));
}

function choosePen(type) {
  pen = type;
  fillPanel();
}

const step = (by) => show(photos.at((photos.indexOf(photo) + by) % photos.length));
const ALWAYS = { ArrowLeft: () => step(-1), ArrowRight: () => step(1), u: () => act("undo"), s: compareVisits };
// These wait for the photo, so that nobody can accept what they have not seen.
const ONCE_SEEN = {
  Enter: () => act("accept"),
  r: () => act("retake"),
  a: addLesion,
  x: () => pointed() && act("remove", { lesion: pointed() }),
  c: () => act("clear"),
  t: changeType,
  ArrowDown: () => pointAtNextMark(1),
  ArrowUp: () => pointAtNextMark(-1),
  z: () => (isAtFace() ? zoomTo(Math.max(1, 2 * view.zoom)) : fit(picture.face)),
  f: () => (isAtFace() ? (loadWhole(), fit(picture.whole)) : fit(picture.face)),
  h: () => toast($("view").classList.toggle("bare") ? "The marks are hidden." : ""),
  "+": () => zoomTo(view.zoom * 1.5),
  "-": () => zoomTo(view.zoom / 1.5),
  ...Object.fromEntries(scale.grades.map((grade, place) => [gradeKeys[place], () => act("grade", { grade })])),
  ...Object.fromEntries(types.map((name) => [`type ${name}`, () => choosePen(name)])),
};
const ALIASES = { " ": "Enter", Delete: "x", Backspace: "x", "=": "+" };
const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const commandFor = (key) => ALWAYS[key] ?? (picture && !isLeaving ? ONCE_SEEN[key] : null);

addEventListener("keydown", (event) => {
  const isCommand = event.ctrlKey || event.metaKey;
  let key = ALIASES[event.key] ?? (event.key.length === 1 ? event.key.toLowerCase() : event.key);
  const isOwn = event.target.matches("input") || (key === "Enter" && event.target.matches("button, summary"));
  if ($("compare").open || isOwn || (isCommand && key !== "z")) return;
  if (isCommand) key = "u";
  if (event.shiftKey && MOVES[key] && picture) {
    const [from, by] = [pointer ?? view, (event.altKey ? 2 : 14) / view.zoom];
    pointAt({ x: from.x + by * MOVES[key][0], y: from.y + by * MOVES[key][1] });
  } else if (event.altKey || !(key in ALWAYS || key in ONCE_SEEN)) return;
  else if (!event.repeat || MOVES[key]) commandFor(key)?.(); // a held key accepts nothing more
  event.preventDefault();
});

addEventListener("click", (event) => {
  const control = event.target.closest("button, summary");
  if (event.detail) control?.blur(); // so that Enter goes on meaning "accept"
  if (control?.dataset.key) commandFor(control.dataset.key)?.();
});

let press; // where the mouse went down, and whether it has been dragged since

function track(event) {
  pointer = new DOMPoint(event.clientX, event.clientY).matrixTransform($("view").getScreenCTM().inverse());
}

Object.assign($("view"), {
  onpointerdown(event) {
    if (picture && event.button === 0 && !event.ctrlKey) press = { x: event.clientX, y: event.clientY, view };
    $("view").setPointerCapture(event.pointerId);
  },
  onpointermove(event) {
    if (!picture) return;
    track(event);
    if (!(press && (press.isDrag ||= distance(press, event) > 5))) return draw();
    moveTo(press.view.x - (event.x - press.x) / view.zoom, press.view.y - (event.y - press.y) / view.zoom);
  },
  onpointerup(event) {
    if (picture && press && !press.isDrag) {
      track(event);
      const isHidden = $("view").classList.contains("bare");
      if (pointed() && isHidden) $("view").classList.remove("bare");
      else commandFor(pointed() && !event.shiftKey ? "x" : "a")?.();
    }
    press = null;
  },
  oncontextmenu(event) {
    event.preventDefault();
    if (picture && pointed()) changeType();
  },
  onwheel(event) {
    event.preventDefault();
    if (picture) track(event), zoomTo(view.zoom * 1.002 ** -clamp(event.deltaY, -200, 200));
  },
});

$("find")?.addEventListener("keydown", ({ key, target }) => {
  if (key !== "Enter") return;
  const words = target.value.toLowerCase().split(/\s+/);
  const place = photos.indexOf(photo) + 1;
  const found = [...photos.slice(place), ...photos.slice(0, place)].find((one) =>
    words.every((word) => [one.subject, one.visit, one.view, one.image].join(" ").toLowerCase().includes(word)),
  );
  if (found) show(found), target.blur();
  else toast("No photo has that name.");
});

/** Take in what another tab has saved. */
function refresh() {
  return (saving = saving.then(async () => {
    if (mode !== "file") readings = await (await ask("readings")).json();
    if (photo) fillPanel(), draw();
  }).catch((error) => warn(error.message)));
}

addEventListener("focus", refresh);
new ResizeObserver(() => picture && fit(picture.face)).observe($("stage"));
refresh().then(() => {
  const last = location.hash && photos.find((one) => one.sha256.startsWith(location.hash.slice(1)));
  if (photos.length) show(last || photos.find((one) => !readings[one.sha256]?.done) || photos[0]);
  else warn("None of the files could be read, so there is nothing to review.");
});
