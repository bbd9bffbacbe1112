// The editor of a problem's text, and the way from a message to the place that it is about.
import * as cm from "./vendor.js";

const EXAMPLE = `fields = ["u"]
equations = ["u_t = u_xx"]
conditions = ["u = sin(pi*x) at t = 0", "u = 0 on boundary"]

[domain]
x = [0, 1]
t = [0, 1]`;

/** Return where in `text` a message points, as [from, to]: to a line, or to what it quotes. */
function placeOf(message, doc) {
  const text = doc.toString();
  if (message.includes("not valid TOML")) {
    const number = message.match(/at line (\d+)/)?.[1] ?? doc.lineAt(text.trimEnd().length).number;
    const line = doc.line(Math.min(Number(number), doc.lines));
    return [line.from, line.to];
  }
  // A message quotes the statement first and the word within it next. A key comes as table.key.
  const code = text.replace(/^\s*#.*/gm, (comment) => " ".repeat(comment.length));
  const quoted = [...message.split("; ")[0].matchAll(/`([^`]+?)(\.\.\.)?`/g)].map((match) => match[1]);
  let place = null;
  for (const piece of quoted.flatMap((each) => (code.includes(each) ? [each] : each.split(".")))) {
    const literal = piece.replace(/[^\p{L}\p{N}_]/gu, (sign) => `\\u{${sign.codePointAt(0).toString(16)}}`);
    const whole = new RegExp(`(?<![\\p{L}\\p{N}_])${literal}(?![\\p{L}\\p{N}_])`, "u");
    const start = place?.[0] ?? 0;
    const found = [code.slice(start).search(whole), place ? -1 : code.indexOf(piece)].find((at) => at >= 0);
    if (found !== undefined) place = [start + found, start + found + piece.length];
  }
  return place;
}

/** Put an editor in `parent`. Its text area gets the `id`, and `onChange` hears of every edit. */
export function sourceEditor(parent, id, onChange) {
  const view = new cm.EditorView({
    parent,
    extensions: [
      cm.lineNumbers(),
      cm.highlightActiveLineGutter(),
      cm.history(),
      cm.keymap.of([...cm.defaultKeymap, ...cm.historyKeymap]),
      cm.StreamLanguage.define(cm.toml),
      cm.syntaxHighlighting(cm.defaultHighlightStyle),
      cm.bracketMatching(),
      cm.placeholder(EXAMPLE),
      cm.EditorView.lineWrapping,
      cm.EditorView.contentAttributes.of({ id, "aria-labelledby": `${id}-label` }),
      cm.EditorView.updateListener.of((update) => update.docChanged && onChange()),
    ],
  });
  return {
    get value() {
      return view.state.doc.toString();
    },
    set value(text) {
      view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert: text } });
    },
    /** Select what a message is about, and return the number of its line, if it is found. */
    pointAt(message) {
      const place = placeOf(message, view.state.doc);
      if (place) view.dispatch({ selection: { anchor: place[0], head: place[1] }, scrollIntoView: true });
      view.focus();
      return place && view.state.doc.lineAt(place[0]).number;
    },
  };
}
