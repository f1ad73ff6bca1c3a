const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const server = { command: workspace.getConfiguration("lampi").get("path"), args: ["lsp"] };
  client = new LanguageClient("lampi", "lampi", server, { documentSelector: [{ language: "lampi" }] });
  return client.start();
};

exports.deactivate = () => client?.stop();
