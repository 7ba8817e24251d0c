// The viewer of a case's page. radnet/report/viewer/data.py writes what it reads.
// Positions are [z, y, x] in voxels of the working grid, where voxel i spans i to i + 1.
const root = document.getElementById("viewer");
const scene = JSON.parse(document.getElementById("scene").textContent);
const control = (name) => root.querySelector(`[name=${name}]`);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const bytesOf = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
const rounded = (value) => (Math.abs(value) >= 100 ? Math.round(value) : +value.toPrecision(3));
const channelNamed = (name) => scene.channels.find((channel) => channel.name === name);
const GREY = new Uint32Array(Uint8Array.from({ length: 1024 }, (_, i) => (i % 4 === 3 ? 255 : i >> 2)).buffer);
const WIDEST = Math.max(...scene.anatomy.map(([low, high]) => high - low));
const NARROWEST = Math.min(12, WIDEST);

// The inverse of VoxelBox.packed.
async function unpack(box) {
  const stream = new Blob([Uint8Array.fromBase64?.(box.data) ?? bytesOf(box.data)]).stream();
  const inflated = new Response(stream.pipeThrough(new DecompressionStream("deflate")));
  const bytes = new Uint8Array(await inflated.arrayBuffer());
  const count = bytes.length / 2, values = new Int16Array(count);
  for (let i = 0; i < count; i++) {
    const number = bytes[i] | (bytes[count + i] << 8);
    values[i] = (number >> 1) ^ -(number & 1);
  }
  const strides = [box.shape[1] * box.shape[2], box.shape[2], 1];
  strides.forEach((stride, axis) => {
    const run = stride * box.shape[axis];
    for (let first = 0; first < count; first += run)
      for (let i = first + stride; i < first + run; i++) values[i] += values[i - stride];
  });
  Object.assign(box, { values, strides, data: null });
}

// The box's own index of a slice of the working grid, or -1 outside it.
function indexIn(box, axis, slice) {
  const index = Math.floor((slice + 0.5 - box.start[axis]) / box.step[axis]);
  return index >= 0 && index < box.shape[axis] ? index : -1;
}

function valueAt(box, voxel) {
  const index = voxel.map((slice, axis) => indexIn(box, axis, slice));
  if (index.includes(-1)) return null;
  return box.unit * box.values[index.reduce((sum, i, axis) => sum + i * box.strides[axis], 0)];
}

const state = { at: [...scene.at], channel: channelNamed(scene.channel), plane: 0, overlay: null };
const scratch = document.createElement("canvas");

class Panel {
  // Without a channel of its own, it shows the chosen one.
  constructor(plane, channel) {
    Object.assign(this, { plane, own: channel });
    this.element = root.querySelector("template").content.firstElementChild.cloneNode(true);
    this.element.dataset.plane = plane.name;
    this.canvas = this.element.querySelector("canvas");
    this.context = this.canvas.getContext("2d");
    this.slider = this.element.querySelector("input");
    this.element.querySelectorAll(".side").forEach((side, i) => (side.textContent = plane.sides[i]));
    const [low, high] = scene.anatomy[plane.axis];
    Object.assign(this.slider, { min: low, max: high - 1, ariaLabel: `${plane.name} slice` });
    scene.lesion?.[plane.axis].forEach((end, i) =>
      this.slider.style.setProperty(i ? "--to" : "--from", `${(100 * (end - low)) / (high - low)}%`));
    this.listen();
  }

  get channel() { return this.own ?? state.channel; }

  listen() {
    const { canvas, plane } = this;
    const scroll = (by) => moveTo(plane.axis, state.at[plane.axis] + by);
    let turned = 0, last = null;
    this.slider.oninput = () => moveTo(plane.axis, +this.slider.value);
    this.element.querySelector("button").onclick = () => arrange(plane.axis);
    canvas.ondblclick = () => arrange(plane.axis);
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onwheel = (event) => {
      event.preventDefault();
      if (event.ctrlKey) return zoom(state.edge * Math.exp(clamp(event.deltaY, -30, 30) / 200));
      // A wheel's notch is one slice, and a touchpad's small steps add up to one.
      turned += event.deltaMode ? 30 * event.deltaY : event.deltaY;
      if (Math.abs(turned) >= 30) scroll(-Math.sign(turned)), (turned = 0);
    };
    canvas.onkeydown = (event) => {
      const by = { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1, PageUp: 10, PageDown: -10 }[event.key];
      if (by) event.preventDefault(), scroll(by);
    };
    canvas.onclick = (event) => event.shiftKey || this.pointAt(event);
    canvas.onpointerdown = (event) => { last = event; canvas.setPointerCapture(event.pointerId); };
    canvas.onlostpointercapture = () => (last = null);
    canvas.onpointermove = (event) => {
      if (!last) return;
      const across = event.clientX - last.clientX, down = event.clientY - last.clientY;
      last = event;
      if (event.buttons & 2) {
        const [low, high] = this.channel.window, width = high - low;
        setWindow(this.channel, (low + high) / 2 + (down * width) / 300, width * Math.exp(across / 300));
      } else if (event.shiftKey || event.buttons & 4) {
        const voxels = state.edge / canvas.clientWidth;
        state.centre[plane.across] -= across * voxels;
        state.centre[plane.down] -= (plane.flipped ? -down : down) * voxels;
        redraw();
      } else if (event.pointerType !== "touch") this.pointAt(event);
    };
  }

  pointAt(event) {
    const { plane } = this, { left, top, width } = this.canvas.getBoundingClientRect();
    const [across, down] = [event.clientX - left, event.clientY - top].map((at) => clamp(at / width, 0, 1) - 0.5);
    moveTo(plane.across, state.centre[plane.across] + across * state.edge);
    moveTo(plane.down, state.centre[plane.down] + (plane.flipped ? -down : down) * state.edge);
  }

  draw() {
    const { canvas, context, plane, channel } = this, { overlay } = state;
    const size = (canvas.width = canvas.height = Math.round(canvas.clientWidth * devicePixelRatio));
    const scale = size / state.edge, up = plane.flipped ? -scale : scale;
    context.fillRect(0, 0, size, size);
    context.setTransform(scale, 0, 0, up, size / 2 - scale * state.centre[plane.across], size / 2 - up * state.centre[plane.down]);
    // From here on, lengths are in voxels.
    this.pixel = devicePixelRatio / scale;
    for (const box of channel.boxes) this.paint(box, GREY, channel.window, true);
    if (overlay) {
      const { boxes, window = [0, 255] } = overlay.source ? channelNamed(overlay.source) : overlay;
      context.globalAlpha = control("opacity").value;
      this.paintOver(boxes, overlay.palette, window, overlay.smooth);
      context.globalAlpha = 1;
    }
    const regions = scene.regions.filter((_, i) => root.querySelectorAll("[name=region]")[i]?.checked ?? true);
    // The reference lies beneath, so that it shows where the two differ.
    for (const { labels } of regions) {
      if (control("reference")?.checked) this.outline(scene.masks.reference, labels, scene.referenceColour, true);
    }
    for (const { labels, colour } of regions) {
      if (control("outline")?.checked) this.outline(scene.masks.mask, labels, colour, false);
    }
    if (control("crosshair").checked) this.crosshair();
    this.annotate();
  }

  // Where a finer box lies, it replaces a coarser one, which must not show through it.
  paintOver(boxes, ...how) {
    const { context, plane } = this, fine = boxes.at(-1);
    if (boxes.length > 1) {
      const rest = new Path2D("M-1e4-1e4H1e4V1e4H-1e4Z");
      if (indexIn(fine, plane.axis, state.at[plane.axis]) >= 0) rest.rect(...this.extent(fine));
      context.save();
      context.clip(rest, "evenodd");
      this.paint(boxes[0], ...how);
      context.restore();
    }
    this.paint(fine, ...how);
  }

  extent({ start, shape, step }) {
    const { across, down } = this.plane;
    return [start[across], start[down], shape[across] * step[across], shape[down] * step[down]];
  }

  // A box's current slice, as its width, its height and a function of column and row.
  section(box) {
    const { axis, across, down } = this.plane, { values, strides } = box;
    const first = indexIn(box, axis, state.at[axis]) * strides[axis];
    if (first < 0) return [0, 0];
    const [toColumn, toRow] = [strides[across], strides[down]];
    return [box.shape[across], box.shape[down], (x, y) => values[first + x * toColumn + y * toRow]];
  }

  paint(box, palette, [low, high], smooth) {
    const [width, height, value] = this.section(box);
    if (!width) return;
    const image = new ImageData(width, height), pixels = new Uint32Array(image.data.buffer);
    const gain = 255 / (high - low);
    for (let y = 0, i = 0; y < height; y++)
      for (let x = 0; x < width; x++)
        pixels[i++] = palette[clamp(Math.round((value(x, y) * box.unit - low) * gain), 0, 255)];
    Object.assign(scratch, { width, height }).getContext("2d").putImageData(image, 0, 0);
    Object.assign(this.context, { imageSmoothingEnabled: smooth, imageSmoothingQuality: "high" });
    this.context.drawImage(scratch, ...this.extent(box));
  }

  // Marching squares: the line joins the points half-way between voxels inside and outside.
  outline(box, labels, colour, dotted) {
    const [width, height, value] = this.section(box), [left, top] = this.extent(box);
    const inside = (x, y) => x >= 0 && y >= 0 && x < width && y < height && labels.includes(value(x, y));
    const path = new Path2D(), every = Math.ceil(4 * this.pixel);
    for (let y = 0; y <= height; y++)
      for (let x = 0; x <= width; x++) {
        const corners = [inside(x - 1, y - 1), inside(x, y - 1), inside(x, y), inside(x - 1, y)];
        if (!corners.includes(!corners[0]) || (dotted && x % every && y % every)) continue;
        const ends = [[0, -0.5], [0.5, 0], [0, 0.5], [-0.5, 0]].filter((_, k) => corners[k] !== corners[(k + 1) % 4]);
        ends.forEach(([dx, dy], k) => path[k % 2 ? "lineTo" : "moveTo"](left + x + dx, top + y + dy));
      }
    const { context, pixel } = this, dash = Math.max(every > 1 ? 1 : 0.354, 5 * pixel);
    context.setLineDash(dotted ? [0, dash] : []);
    context.lineCap = "round";
    // A dark edge keeps the outer line, which is pale, visible on bright tissue.
    const edge = colour === scene.regions[0].colour ? [["#0006", 3]] : [];
    for (const [style, thickness] of [...edge, [colour, dotted ? 2.2 : 1.4]]) {
      Object.assign(context, { strokeStyle: style, lineWidth: thickness * pixel });
      context.stroke(path);
    }
    context.setLineDash([]);
  }

  // Short ticks, so that nothing covers the lesion.
  crosshair() {
    const { context, plane, pixel } = this, x = state.at[plane.across] + 0.5, y = state.at[plane.down] + 0.5;
    context.beginPath();
    for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
      context.moveTo(x + 5 * dx * pixel, y + 5 * dy * pixel);
      context.lineTo(x + 13 * dx * pixel, y + 13 * dy * pixel);
    }
    Object.assign(context, { strokeStyle: "#5cc8ff", lineWidth: 1.2 * pixel }).stroke();
  }

  annotate() {
    const { plane, element, channel } = this, [low, high] = scene.anatomy[plane.axis], slice = state.at[plane.axis];
    this.slider.value = slice;
    element.querySelector(".what").textContent = `${channel.title}, ${plane.name.toLowerCase()}`;
    element.querySelector(".slice").textContent = `${slice - low + 1} / ${high - low}`;
    this.canvas.ariaLabel = `${channel.title}, ${plane.name.toLowerCase()} slice ${slice - low + 1}`;
    const field = state.edge * scene.spacing, mm = [100, 50, 20, 10, 5, 2].find((n) => n <= field / 4) ?? 1;
    Object.assign(element.querySelector(".ruler"), { textContent: `${mm} mm`, style: `width: ${(100 * mm) / field}%` });
  }

  // The canvas with the labels that lie over it.
  picture() {
    const copy = Object.assign(document.createElement("canvas"), { width: this.canvas.width, height: this.canvas.height });
    const context = copy.getContext("2d"), frame = this.canvas.getBoundingClientRect();
    context.drawImage(this.canvas, 0, 0);
    context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(context, { textAlign: "center", textBaseline: "middle" });
    for (const label of this.element.querySelectorAll("span")) {
      const { left, top, width, height } = label.getBoundingClientRect();
      const { font, color, backgroundColor } = getComputedStyle(label);
      Object.assign(context, { font, fillStyle: backgroundColor }).fillRect(left - frame.left, top - frame.top, width, height);
      context.fillStyle = color;
      context.fillText(label.textContent, left - frame.left + width / 2, top - frame.top + height / 2);
      if (label.matches(".ruler")) context.fillRect(left - frame.left, top - frame.top + height - 1, width, 1);
    }
    return copy.toDataURL();
  }
}

let panels = [], pending = false;

// One plane large and the other two beside it, or that plane of every channel.
function arrange(axis = state.plane) {
  const compare = control("compare")?.checked ?? false, focused = document.activeElement.matches("canvas");
  const first = scene.planes[(state.plane = axis)];
  panels = compare
    ? scene.channels.map((channel) => new Panel(first, channel))
    : [first, ...scene.planes.filter((plane) => plane !== first)].map((plane) => new Panel(plane));
  root.querySelector(".panels").replaceChildren(...panels.map((panel) => panel.element));
  root.classList.toggle("compare", compare);
  if (focused) panels[0].canvas.focus({ preventScroll: true });
  redraw();
}

function redraw() {
  if (pending) return;
  pending = root.ariaBusy = true;
  requestAnimationFrame(() => {
    panels.forEach((panel) => panel.draw());
    describe();
    pending = root.ariaBusy = false;
  });
}

// The controls and the line about the voxel under the crosshair.
function describe() {
  const { channel, at } = state, [low, high] = channel.window;
  root.querySelectorAll("[name=channel]").forEach((one) => (one.checked = one.value === channel.name));
  control("preset").replaceChildren(...channel.windows.map(([name], i) => new Option(name, i)), Object.assign(new Option("Custom", -1), { disabled: true }));
  control("preset").value = channel.windows.findIndex(([, ends]) => ends[0] === low && ends[1] === high);
  for (const [name, value] of [["width", high - low], ["level", (low + high) / 2]])
    if (control(name) !== document.activeElement) control(name).value = rounded(value);
  control("zoom").value = Math.log(WIDEST / state.edge);
  if (state.overlay?.source) {
    const { window, unit } = channelNamed(state.overlay.source);
    root.querySelector(".key:not([hidden]) .means").textContent = `${unit} ${window.map(rounded).join(" to ")}`;
  }
  const values = scene.channels.map(({ title, boxes, unit }) => {
    const box = boxes.findLast((one) => valueAt(one, at) !== null);
    if (!box) return "";
    return `${title} ${box.step.some((step) => step > 1) ? "about " : ""}${rounded(valueAt(box, at))} ${unit}`.trim();
  });
  const label = scene.masks.mask && valueAt(scene.masks.mask, at);
  const region = scene.regions.findLast(({ labels }) => labels.includes(label));
  const point = scene.affine.map(([x, y, z, shift]) => (x * at[2] + y * at[1] + z * at[0] + shift).toFixed(1));
  root.querySelector("output").textContent = [...values, region?.title, `at ${point.join(", ")} mm (LPS)`].filter(Boolean).join(" \u00b7 ");
}

function moveTo(axis, position) {
  state.at[axis] = clamp(Math.floor(position), scene.anatomy[axis][0], scene.anatomy[axis][1] - 1);
  // The other planes follow a crosshair that leaves them.
  const reach = state.edge / 2 + 0.5, middle = state.at[axis] + 0.5;
  if (Math.abs(middle - state.centre[axis]) > reach) state.centre[axis] = middle;
  redraw();
}

function setWindow(channel, level, width) {
  if (width > 0 && Number.isFinite(level)) channel.window = [level - width / 2, level + width / 2];
  redraw();
}

function show([centre, edge]) {
  Object.assign(state, { centre: [...centre], edge });
  redraw();
}

// Around the crosshair, as far as that keeps the view on the scan.
function zoom(wanted) {
  const edge = clamp(wanted, NARROWEST, WIDEST);
  const centre = scene.anatomy.map(([low, high], axis) => {
    const middle = (low + high) / 2, slack = Math.max(high - low - edge, 0) / 2;
    const kept = state.at[axis] + 0.5 + ((state.centre[axis] - state.at[axis] - 0.5) * edge) / state.edge;
    return clamp(kept, middle - slack, middle + slack);
  });
  show([centre, edge]);
}

function chooseOverlay() {
  const chosen = control("overlay").value, overlay = (state.overlay = scene.overlays[chosen] ?? null);
  root.querySelectorAll("[data-overlay]").forEach((key) => (key.hidden = key.dataset.overlay !== chosen));
  control("opacity").disabled = !overlay;
  if (overlay?.channel) state.channel = channelNamed(overlay.channel);
  if (overlay?.slice != null) moveTo(0, overlay.slice);
}

const masks = Object.values(scene.masks);
await Promise.all([...masks, ...[...scene.channels, ...scene.overlays].flatMap((one) => one.boxes ?? [])].map(unpack));
for (const channel of scene.channels) channel.window = channel.windows[0][1];
for (const overlay of scene.overlays) overlay.palette = new Uint32Array(bytesOf(overlay.palette).buffer);

const retune = () => setWindow(state.channel, control("level").valueAsNumber, control("width").valueAsNumber);
const actions = {
  channel: (input) => (state.channel = channelNamed(input.value)),
  preset: (input) => (state.channel.window = state.channel.windows[input.value][1]),
  width: retune,
  level: retune,
  zoom: (input) => zoom(WIDEST / Math.exp(input.value)),
  compare: () => arrange(),
  overlay: chooseOverlay,
};
root.oninput = ({ target }) => { actions[target.name]?.(target); redraw(); };
root.onkeydown = ({ key, target, ctrlKey, metaKey, altKey }) => {
  if (target.matches("select, [type=number]") || ctrlKey || metaKey || altKey) return;
  control({ o: "outline", r: "reference", c: "crosshair" }[key] ?? "none")?.click();
  state.channel = scene.channels[key - 1] ?? state.channel;
  redraw();
};
control("zoom").max = Math.log(WIDEST / NARROWEST);
control("whole").onclick = () => zoom(WIDEST);
if (scene.lesion) control("lesion").onclick = () => { state.at = [...scene.at]; show(scene.views.lesion); };
control("save").onclick = () => Object.assign(document.createElement("a"), { href: panels[0].picture(), download: `${root.dataset.name}.png` }).click();
root.hidden = false;
document.getElementById("stills").open = false;
show(scene.views.first);
arrange();
new ResizeObserver(redraw).observe(root);
