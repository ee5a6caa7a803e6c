import { api } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { START, graphOf } from "../../flow/structure.js";
import { createGraph } from "../../graph/graph.js";
import { createWaterfall } from "../../trace/waterfall.js";
import { section } from "../../ui/data.js";
import { fill, h } from "../../ui/dom.js";
import { toast } from "../../ui/overlays.js";
import { badge, button, card, notice } from "../../ui/widgets.js";
import { breakpointList } from "./breakpoints.js";
import { caseForm } from "./case.js";
import { setupForm } from "./setup.js";
import { stopView } from "./stop.js";

// These outlive the view, so that a look at the canvas doesn't end a session.
let [session, breakpoints] = [null, []];
let drawn = {}; // the stop and its view, with what has been typed into it
let [show, go] = [() => {}, async () => {}];
const refuse = (error) => toast(error.message, "bad");

export function debugView({ query, signal, note }) {
  if (query.node || query.run || query.evaluation) end();
  const [toolbar, body, marks] = [h(".toolbar"), h(".page"), breakpointList(change)];
  const waterfall = createWaterfall({ links: false });
  const graph = createGraph({
    onSelect: (name) =>
      session ? waterfall.open(name) : setup.choose(name === START ? null : name),
  });
  const setup = (query.evaluation ? caseForm : setupForm)(
    query,
    (name) => graph.select(name),
    async (start) => {
      await marks.addTyped();
      await begin(start);
      note(["debug"]);
    },
  );

  function drawBreakpoints() {
    const toggle = (name) => {
      const [text, isSet] = [`node:${name}`, breakpoints.includes(`node:${name}`)];
      const flip = () =>
        change(isSet ? breakpoints.filter((each) => each !== text) : [...breakpoints, text]);
      return button(null, flip, {
        class: "breakpoint",
        "aria-pressed": isSet,
        "aria-label": `Break before ${name}`,
        title: `Break before ${name}`,
      });
    };
    graph.annotate((name) => name !== START && toggle(name));
    marks.show(breakpoints);
  }

  async function change(changed) {
    if (session)
      await api.put(`debug-sessions/${session.id}/breakpoints`, { breakpoints: changed });
    breakpoints = changed;
    drawBreakpoints();
  }

  show = () => {
    const stop = session?.status === "stopped" && session.stop;
    graph.showPath(
      session && [...session.steps, ...(stop ? [{ node: stop.node, status: "stopped" }] : [])],
    );
    graph.select(session ? stop?.node : setup.node);
    waterfall.show(session?.steps ?? []);
    drawToolbar(toolbar, startOver);
    if (!session) return fill(body, setup.element, marks.element);
    if (stop && stop !== drawn.stop)
      drawn = { stop, view: stopView(stop, command, () => go("continue")) };
    const altered =
      session.altered.length > 0 &&
      notice(
        "caution",
        `Masking has altered ${session.altered.join(", ")}. The replay may differ.`,
      );
    const lacking =
      session.lacking.length > 0 &&
      notice(
        "caution",
        `The trace doesn't give the replay ${session.lacking.join(", ")}. It may differ from the run.`,
      );
    const ending =
      session.status === "ended" &&
      card(
        "Result",
        h(
          ".card-body",
          section(session.error?.code, session.error?.message, "bad"),
          section("Output", session.output ?? (session.error ? null : "null")),
        ),
      );
    fill(
      body,
      altered,
      lacking,
      stop && drawn.view,
      ending,
      session.steps.length > 0 && card("Steps so far", waterfall.element),
      marks.element,
    );
  };

  go = async (way) => {
    if (body.querySelector("[data-unsent]"))
      throw new Error("What you typed for the tool is not in use yet. Apply it, or clear it.");
    await marks.addTyped();
    if (session?.status === "stopped") await advance(way);
  };

  function startOver() {
    end();
    note(["debug"], query); // the form is still that of this run or case
    show();
  }

  function onKey(event) {
    const way = { F8: "continue", F10: "step" }[event.key];
    if (!way || session?.status !== "stopped") return;
    event.preventDefault();
    go(way).catch(refuse);
  }

  addEventListener("keydown", onKey, { signal });
  graph.draw(graphOf(draft.saved.content ?? {}));
  drawBreakpoints();
  show();
  return h(".view", toolbar, h(".split.run", h(".pane", graph.element), body));
}

function drawToolbar(toolbar, startOver) {
  const focused = [...toolbar.children].indexOf(document.activeElement);
  if (!session)
    return fill(
      toolbar,
      h("h2", "Debug"),
      h("span.muted", "One run, in the studio's own process. Nothing is written to a topic."),
    );
  const { status, stop, ending } = session;
  // Not `disabled`, which would drop the focus between two steps.
  const going = (label, way, look) =>
    button(label, () => void go(way).catch(refuse), {
      ...look,
      "aria-disabled": status !== "stopped",
    });
  fill(
    toolbar,
    h("h2", "Debug"),
    badge(ending ?? status),
    h(
      "span.grow",
      { role: "status" },
      status === "stopped" && [`${stop.stage} ${stop.kind} `, h("strong", stop.name)],
    ),
    going("Continue", "continue", { icon: "play", kind: "primary", title: "F8" }),
    going("Step", "step", { icon: "step", title: "F10" }),
    button(status === "ended" ? "Start over" : "End", startOver, {
      icon: status === "ended" ? "undo" : "stop",
    }),
  );
  toolbar.children[focused]?.focus();
}

async function begin(start) {
  session = await api.post("debug-sessions", { ...start, breakpoints });
  await advance(breakpoints.length ? "continue" : "step");
}

async function advance(way) {
  const { id } = session;
  session = { ...session, status: "running" };
  show();
  try {
    const state = await api.post(`debug-sessions/${id}/${way}`);
    if (session?.id === id) session = state;
  } catch (error) {
    if (session?.id !== id) return; // it was ended meanwhile
    end();
    refuse(error);
  }
  show();
}

async function command(name, body) {
  const path = `debug-sessions/${session.id}`;
  const answer = await api.post(`${path}/${name}`, body);
  if (name === "console" && !answer.path) return answer;
  const state = name === "console" ? await api.get(path) : answer;
  if (session?.id === state.id && session.status === "stopped") {
    session = state;
    show();
  }
  return answer;
}

function end() {
  if (session) api.delete(`debug-sessions/${session.id}`).catch(() => {});
  session = null;
}
