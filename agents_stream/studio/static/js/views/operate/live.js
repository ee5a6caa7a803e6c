import { poll } from "../../api.js";
import { h, redraw } from "../../ui/dom.js";
import { showFailure } from "../../ui/widgets.js";

/** An element that draws what `read` gives, again and again. A read that fails says so above it. */
export function live(signal, seconds, read, draw) {
  const [trouble, body] = [h("div"), h(".stack", h("p.muted", "Reading…"))];
  const refresh = poll(
    signal,
    seconds,
    async () => redraw(body, await read(), draw),
    (error) => {
      showFailure(trouble, error);
      body.classList.toggle("outdated", Boolean(error));
    },
  );
  return { element: h(".stack", trouble, body), refresh };
}
