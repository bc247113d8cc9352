// Collects captures from files, a camera or the demo's samples, and shows the service's inspection of each.

import { postForm } from "./api.js";
import { CameraPreview } from "./camera.js";
import { createButton, createElement } from "./dom.js";

/** The inputs for captures, and the list of the captures that the view will submit. */
export class CapturePanel {
  #view;
  #captures = new Map();  // List item -> promise of the image file, or of null if the image is unusable.
  #isSubmitted = false;

  /** Instantiate the panel's template in the `.capture-panel` element of `view`. */
  constructor(view) {
    this.#view = view;
    const template = document.getElementById("capture-panel-template");
    view.findElement(".capture-panel").append(template.content.cloneNode(true));
    this.camera = new CameraPreview(view, (file) => this.#addCapture(file));
    this.#bindFileInput();
    this.#bindDropZone();
  }

  /** Show a button for each of `samples`, which maps a caption to the data URL of an image. */
  showSamples(samples) {
    const buttons = Object.entries(samples).map(([caption, dataUrl]) => this.#createSampleButton(caption, dataUrl));
    this.#view.findElement(".samples").hidden = buttons.length === 0;
    this.#view.findElement(".samples div").replaceChildren(...buttons);
  }

  /** Wait for all inspections, and return the image files. Throws if there is none, or if one is unusable. */
  async getImages() {
    const files = await Promise.all(this.#captures.values());
    if (files.length === 0) throw new Error("Add a capture first.");
    if (files.includes(null)) throw new Error("Remove the captures that cannot be used.");
    return files;
  }

  /** Keep the current captures only until the next one is added. */
  markSubmitted() {
    this.#isSubmitted = true;
  }

  /** Remove all captures. */
  clearCaptures() {
    this.#isSubmitted = false;
    this.#captures.clear();
    this.#view.findElement(".captures").replaceChildren();
  }

  #bindFileInput() {
    const fileInput = this.#view.findElement("input[type=file]");
    this.#view.findElement(".choose-files").onclick = () => fileInput.click();
    fileInput.onchange = () => {
      for (const file of fileInput.files) this.#addCapture(file);
      fileInput.value = "";  // Otherwise choosing the same file again fires no change event.
    };
  }

  #bindDropZone() {
    const { section } = this.#view;
    const dropZone = this.#view.findElement(".drop-zone");
    section.ondragover = (event) => {
      event.preventDefault();
      dropZone.classList.add("drag-over");
    };
    section.ondragleave = () => dropZone.classList.remove("drag-over");
    section.ondrop = (event) => {
      event.preventDefault();
      dropZone.classList.remove("drag-over");
      for (const file of event.dataTransfer.files) this.#addCapture(file);
    };
  }

  #createSampleButton(caption, dataUrl) {
    const bytes = Uint8Array.from(atob(dataUrl.split(",")[1]), (character) => character.charCodeAt(0));
    const button = createButton(caption, () => this.#addCapture(new File([bytes], caption)));
    button.prepend(createElement("img", { src: dataUrl, alt: "" }));
    return button;
  }

  #addCapture(file) {
    if (this.#isSubmitted) this.clearCaptures();
    this.#view.showStatus("");
    const message = createElement("p", {}, "Inspecting…");
    const listItem = createElement("li", {}, createElement("small", {}, file.name), message);
    listItem.append(createButton("Remove", () => this.#removeCapture(listItem), `Remove ${file.name}`));
    this.#view.findElement(".captures").append(listItem);
    this.#captures.set(listItem, this.#inspectCapture(file, listItem, message));
  }

  #removeCapture(listItem) {
    listItem.remove();
    this.#captures.delete(listItem);
  }

  async #inspectCapture(file, listItem, message) {
    try {
      const inspection = await postForm("inspect", { image: file });
      listItem.prepend(createElement("img", { src: inspection.picture, alt: "The finger's contour and veins" }));
      message.textContent = `Quality ${inspection.quality.toFixed(2)}. ${inspection.advice}`;
      return file;
    } catch (error) {
      Object.assign(message, { textContent: error.message, className: "failure" });
      return null;
    }
  }
}
