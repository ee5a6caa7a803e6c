import { href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { tabs } from "../../ui/widgets.js";
import { controlsPage } from "./controls.js";
import { replayPage } from "./replay.js";
import { versionsPage } from "./versions.js";

const TABS = {
  "#/operate": "Controls",
  "#/operate/versions": "Versions",
  "#/operate/replay": "Replay",
};

export function operateView({ parts: [part], signal }) {
  const page = part === "versions" ? versionsPage : part === "replay" ? replayPage : controlsPage;
  const current = href(page === controlsPage ? ["operate"] : ["operate", part]);
  return h(".view", h(".toolbar", tabs(TABS, current)), page(signal));
}
