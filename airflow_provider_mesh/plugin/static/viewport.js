// Pans and zooms a layer inside a frame.

const MARGIN = 20;
// The smallest text is then 11 px high.
const READABLE = 0.85;

export class Viewport {
  #x = 0;
  #y = 0;
  #scale = 1;

  constructor(frame, layer) {
    Object.assign(this, { frame, layer });
    frame.addEventListener("pointermove", (event) => {
      if (event.buttons === 1) this.#place(this.#x + event.movementX, this.#y + event.movementY, this.#scale);
    });
    let before;
    // A notice above the frame, or a smaller window, keeps the graph's middle in place. The size may be zero,
    // as Airflow 3.1 hides the page for a moment on Back.
    new ResizeObserver(([{ contentRect: now }]) => {
      if (before) this.#place(this.#x + (now.width - before.width) / 2, this.#y + (now.height - before.height) / 2, this.#scale);
      before = now;
    }).observe(frame);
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

  get room() {
    return { width: this.frame.clientWidth - 2 * MARGIN, height: this.frame.clientHeight - 2 * MARGIN };
  }

  fit({ width, height }) {
    const scale = Math.min(this.room.width / width, this.room.height / height, 1.15);
    this.#centre(width / 2, height / 2, scale);
  }

  // Moves only if the box is out of sight, or too small to read.
  reveal({ x, y }, { width, height }) {
    const [left, top] = [this.#x + x * this.#scale, this.#y + y * this.#scale];
    const isWithin = (middle, size, room) => Math.abs(middle - room / 2) <= (room - size * this.#scale) / 2;
    const isInSight = isWithin(left, width, this.frame.clientWidth) && isWithin(top, height, this.frame.clientHeight);
    if (!isInSight || this.#scale < READABLE) this.#centre(x, y, Math.max(this.#scale, READABLE));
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
