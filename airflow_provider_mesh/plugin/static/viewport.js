// Pans and zooms a layer inside a frame.

const MARGIN = 28;
const READABLE = 0.8;

export class Viewport {
  #x = 0;
  #y = 0;
  #scale = 1;

  constructor(frame, layer) {
    Object.assign(this, { frame, layer });
    frame.addEventListener("pointermove", (event) => {
      if (event.buttons === 1) this.#place(this.#x + event.movementX, this.#y + event.movementY, this.#scale);
    });
    frame.addEventListener("wheel", (event) => {
      event.preventDefault();
      const { left, top } = frame.getBoundingClientRect();
      this.zoom(Math.exp(-event.deltaY / 400), event.clientX - left, event.clientY - top);
    });
  }

  zoom(factor, x = this.frame.clientWidth / 2, y = this.frame.clientHeight / 2) {
    const ratio = Math.min(Math.max(this.#scale * factor, 0.01), 2) / this.#scale;
    this.#place(x - (x - this.#x) * ratio, y - (y - this.#y) * ratio, this.#scale * ratio);
  }

  fit({ width, height }) {
    const { clientWidth, clientHeight } = this.frame;
    const scale = Math.min((clientWidth - 2 * MARGIN) / width, (clientHeight - 2 * MARGIN) / height, 1.15);
    this.#centre(width / 2, height / 2, scale);
  }

  // Moves only if the point is out of sight, or too small to read.
  reveal({ x, y }) {
    const [left, top] = [this.#x + x * this.#scale, this.#y + y * this.#scale];
    const isInSight = left > 0 && top > 0 && left < this.frame.clientWidth && top < this.frame.clientHeight;
    if (!isInSight || this.#scale < READABLE * 0.7) this.#centre(x, y, Math.max(this.#scale, READABLE));
  }

  #centre(x, y, scale) {
    this.#place(this.frame.clientWidth / 2 - x * scale, this.frame.clientHeight / 2 - y * scale, scale);
  }

  #place(x, y, scale) {
    [this.#x, this.#y, this.#scale] = [x, y, scale];
    this.layer.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    this.frame.classList.toggle("far", scale < 0.35);
  }
}
