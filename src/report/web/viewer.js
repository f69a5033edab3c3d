// Renders the slices that slice_viewer.cpp embeds in the page as 16-bit integers.

const getElement = (id) => document.getElementById(id);
const imageTemplates = document.querySelectorAll("template.image");
const runs = [...document.querySelectorAll(".run")].map((run) => ({
  name: run.dataset.name,
  caption: run.dataset.caption,
  isHounsfield: run.dataset.isHounsfield === "true",
  isPaired: run.dataset.isPaired === "true",
  slices: [...run.children].map((slice) => slice.dataset),
}));

// These RGB colors must match .colorbar in page.css.
const NEGATIVE_COLOR = [70, 160, 255];
const POSITIVE_COLOR = [255, 150, 40];

/** The inverse of encode_pixels() in snapshot.cpp. */
async function decodePixels(base64) {
  const deflated = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const values = new Int16Array(bytes.length / 2);
  for (let i = 0; i < values.length; i++) {
    values[i] = (values[i - 1] ?? 0) + bytes[i] + 256 * bytes[values.length + i] - 128;
  }
  return values;
}

const imageCache = [];
function loadImage(imageIndex) {
  if (imageIndex === "") return null;
  imageCache[imageIndex] ??= decodePixels(imageTemplates[imageIndex].content.textContent);
  return imageCache[imageIndex];
}

// The center of the zoomed region, in fractions of the displayed width and height.
const zoomCenter = { x: 0.5, y: 0.5 };

/** Returns the displayed region of a slice, and the mapping from its (x, y) to a pixel index. */
function computeLayout(slice, isTransposed, zoom) {
  const [rowCount, columnCount] = [Number(slice.height), Number(slice.width)];
  const cropAxis = (axis, fullLength) => {
    const length = Math.ceil(fullLength / zoom);
    zoomCenter[axis] = Math.min(Math.max(zoomCenter[axis], 0.5 / zoom), 1 - 0.5 / zoom);
    const start = Math.round(zoomCenter[axis] * fullLength - length / 2);
    return [Math.min(Math.max(start, 0), fullLength - length), length];
  };
  const [left, width] = cropAxis("x", isTransposed ? rowCount : columnCount);
  const [top, height] = cropAxis("y", isTransposed ? columnCount : rowCount);
  const [xStride, yStride] = isTransposed ? [columnCount, 1] : [1, columnCount];
  const getPixelIndex = (x, y) => (left + x) * xStride + (top + y) * yStride;
  return { left, top, width, height, pixelCount: rowCount * columnCount, getPixelIndex };
}

/** Returns the gray level of a pixel, or its red, green and blue values. */
function getChannelValues(image, layout, pixelIndex) {
  const values = [];
  for (let i = pixelIndex; i < image.length; i += layout.pixelCount) {
    values.push(image[i]);
  }
  return values;
}

function paintCanvas(id, layout, getColor) {
  const canvas = getElement(id);
  canvas.width = layout.width;
  canvas.height = layout.height;
  const image = new ImageData(layout.width, layout.height);
  image.data.fill(255);
  for (let y = 0; y < layout.height; y++) {
    for (let x = 0; x < layout.width; x++) {
      image.data.set(getColor(layout.getPixelIndex(x, y)), 4 * (y * layout.width + x));
    }
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

/** Returns the values that map to black and to white in the selected window. */
function getDisplayRange(reference) {
  const { level, width } = getElement("window").selectedOptions[0].dataset;
  if (width) return [level - width / 2, Number(level) + width / 2];
  const minValue = reference.reduce((a, b) => Math.min(a, b));
  return [minValue, reference.reduce((a, b) => Math.max(a, b), minValue + 1)];
}

/** Returns three times the RMS difference, so all difference images of a slice use one scale. */
function computeDifferenceLimit(input, reference) {
  const squaredErrorSum = input.reduce((sum, value, i) => sum + (value - reference[i]) ** 2, 0);
  return Number(Math.max(1, 3 * Math.sqrt(squaredErrorSum / input.length)).toPrecision(2));
}

/** Lists the images that the split view can compare with the output of `run` for `slice`. */
function listBaselines(run, slice) {
  const baselines = [
    { name: "Input", imageIndex: slice.inputIndex, psnr: slice.inputPsnr },
    { name: "Target", imageIndex: slice.targetIndex, psnr: "" },
  ].filter(({ imageIndex }) => imageIndex !== "");
  const getSliceKey = ({ targetIndex, inputIndex }) => targetIndex || inputIndex;
  for (const otherRun of runs) {
    const match = otherRun.slices.find((other) => getSliceKey(other) === getSliceKey(slice));
    if (otherRun === run || !match) continue;
    baselines.push({ name: otherRun.name, imageIndex: match.outputIndex, psnr: match.outputPsnr });
  }
  return baselines;
}

/** Replaces the options of a <select>, clamps its selected index, and returns the selected item. */
function populateSelect(id, items, getLabel) {
  const select = getElement(id);
  const selectedIndex = Math.max(0, Math.min(select.selectedIndex, items.length - 1));
  select.replaceChildren(...items.map((item) => new Option(getLabel(item))));
  select.selectedIndex = selectedIndex;
  return items[selectedIndex];
}

/** Sets an element's text to the non-empty `fields`, separated by commas. */
function setText(id, ...fields) {
  getElement(id).textContent = fields.filter(Boolean).join(", ");
}

function updateControls(run, hasTarget) {
  getElement("target").parentElement.hidden = !hasTarget;
  getElement("difference-operands").parentElement.hidden = !hasTarget;
  if (!hasTarget) getElement("difference-operands").value = "input output";
  getElement("run").parentElement.hidden = runs.length === 1;
  getElement("window").parentElement.hidden = !run.isHounsfield;
  if (!run.isHounsfield) getElement("window").value = "Full range";
  getElement("transpose").parentElement.hidden = !run.isPaired;
  if (!run.isPaired) getElement("transpose").checked = false;
}

function showValuesOnHover(layout, images, formatValue) {
  for (const canvas of document.querySelectorAll("#split-view, .panels canvas")) {
    canvas.onpointermove = (event) => {
      const bounds = canvas.getBoundingClientRect();
      const x = Math.floor((layout.width * (event.clientX - bounds.left)) / bounds.width);
      const y = Math.floor((layout.height * (event.clientY - bounds.top)) / bounds.height);
      if (x < 0 || y < 0 || x >= layout.width || y >= layout.height) return;
      const pixelIndex = layout.getPixelIndex(x, y);
      const names = ["input", "output", "target"].filter((name) => images[name]);
      const fields = names.map((name) => {
        const values = getChannelValues(images[name], layout, pixelIndex);
        return `${name} ${values.map(formatValue).join("/")}`;
      });
      setText(
        "pixel-values",
        `Pixel (${layout.left + x}, ${layout.top + y}): ${fields.join(", ")}`,
      );
    };
  }
}

let latestRenderId = 0;

async function renderViewer() {
  const renderId = ++latestRenderId;
  getElement("viewer").ariaBusy = "true";
  const run = populateSelect("run", runs, ({ name }) => name);
  const slice = populateSelect("slice", run.slices, ({ label }) => label);
  const baseline = populateSelect("baseline", listBaselines(run, slice), ({ name }) => name);
  updateControls(run, slice.targetIndex !== "");
  const indices = [slice.inputIndex, slice.outputIndex, slice.targetIndex, baseline.imageIndex];
  const [input, output, target, baselineImage] = await Promise.all(indices.map(loadImage));
  if (renderId !== latestRenderId) return; // a newer render started during decoding

  const zoom = Number(getElement("zoom").value);
  getElement("viewer").classList.toggle("zoomed", zoom > 1);
  // CT slices are stored transposed.
  const layout = computeLayout(slice, run.isHounsfield !== getElement("transpose").checked, zoom);
  const [blackValue, whiteValue] = getDisplayRange(target ?? input);
  const images = { input, output, target, left: baselineImage, right: output };
  for (const [id, values] of Object.entries(images)) {
    if (!values) continue;
    const toLevel = (value) => (255 * (value - blackValue)) / (whiteValue - blackValue);
    paintCanvas(id, layout, (pixelIndex) => {
      const levels = getChannelValues(values, layout, pixelIndex).map(toLevel);
      return levels.length === 3 ? levels : [levels[0], levels[0], levels[0]];
    });
  }
  const [minuend, subtrahend] = getElement("difference-operands").value.split(" ");
  const differenceLimit = computeDifferenceLimit(input, target ?? output);
  paintCanvas("difference", layout, (pixelIndex) => {
    const computeMean = (name) => {
      const values = getChannelValues(images[name], layout, pixelIndex);
      return values.reduce((a, b) => a + b) / values.length;
    };
    const difference = computeMean(minuend) - computeMean(subtrahend);
    const intensity = Math.min(1, Math.abs(difference / differenceLimit));
    return (difference < 0 ? NEGATIVE_COLOR : POSITIVE_COLOR).map((level) => level * intensity);
  });

  const unit = run.isHounsfield ? " HU" : "";
  const applyScale = (value) => Number((value * slice.scale).toPrecision(4));
  const formatValue = (value) => applyScale(value + slice.offset / slice.scale) + unit;
  setText("caption", run.caption);
  setText("left-caption", baseline.name, baseline.psnr);
  setText("right-caption", runs.length === 1 ? "Output" : run.name, slice.outputPsnr);
  setText("input-caption", "Input", slice.inputPsnr);
  setText("output-caption", "Output", slice.outputPsnr);
  setText("colorbar-min", `−${applyScale(differenceLimit)}`);
  setText("colorbar-max", `+${applyScale(differenceLimit)}${unit}`);
  setText(
    "display-range",
    `Display range: ${[blackValue, whiteValue].map(formatValue).join(" to ")}`,
  );
  setText("pixel-values", zoom > 1 && "Drag a small image to pan");
  showValuesOnHover(layout, images, formatValue);
  getElement("viewer").ariaBusy = "false";
}

function moveDivider() {
  const position = `${getElement("divider").value}%`;
  getElement("split-view").style.setProperty("--divider-position", position);
}

/** Moves the zoomed region with the pointer while it drags a panel. */
function enablePanning(canvas) {
  let previousEvent = null;
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    previousEvent = event;
  });
  canvas.addEventListener("pointermove", (event) => {
    const zoom = Number(getElement("zoom").value);
    if (zoom === 1 || !canvas.hasPointerCapture(event.pointerId)) return;
    zoomCenter.x -= (event.clientX - previousEvent.clientX) / (canvas.clientWidth * zoom);
    zoomCenter.y -= (event.clientY - previousEvent.clientY) / (canvas.clientHeight * zoom);
    previousEvent = event;
    renderViewer();
  });
}

document.querySelectorAll(".panels canvas").forEach(enablePanning);
document.querySelector(".controls").addEventListener("change", renderViewer);
getElement("divider").addEventListener("input", moveDivider);
moveDivider();
renderViewer();
