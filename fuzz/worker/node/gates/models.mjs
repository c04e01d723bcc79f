// Makes each call of a chat model a gate, and has the sidecar's stand-in answer for a provider's.

import { gatedCall, run, taskMetadata } from "../calls.mjs";
import { ask, settings } from "../channel.mjs";
import { importBeside } from "../loading/packages.mjs";
import { framesOf, isOwn } from "../values.mjs";
import { onConstruction, toolNames } from "./tools.mjs";

/** @import { Foreign } from "../protocol.js" */

const MODEL_CALLS_MAX = 60;

/** @type {WeakSet<object>} Those that a package implements, or that the user has named. */
export const replacedModels = new WeakSet();

/** @param {Foreign} BaseChatModel @param {string} file Where that is defined. */
export function install(BaseChatModel, file) {
  onConstruction(BaseChatModel, (model) => {
    const subclass = framesOf(new Error()).find(
      (frame) => frame.file !== file && !frame.name.endsWith("BaseChatModel"),
    );
    if (subclass && !isOwn(subclass)) replacedModels.add(model);
  });
  const { generate } = BaseChatModel.prototype;
  /** @param {Foreign[]} given */
  BaseChatModel.prototype.generate = async function (...given) {
    if (settings.has_replies || replacedModels.has(this)) {
      this.disableStreaming = true;
      this._generate = (/** @type {Foreign[]} */ ...asked) => reply(this, file, asked[0], asked[1]);
    }
    const call = gatedCall();
    await call?.pass({ kind: "model", ...call.place() });
    return generate.apply(this, given);
  };
  // A stream would pass neither the gate nor the stand-in.
  /** @param {Foreign[]} given */
  BaseChatModel.prototype._streamIterator = async function* (...given) {
    yield await this.invoke(...given);
  };
}

/** @param {Foreign} model @param {string} file @param {Foreign[]} messages @param {Foreign} options */
async function reply(model, file, messages, options) {
  const call = gatedCall();
  const { langgraph_node: node = "", langgraph_step: step = 0 } = taskMetadata();
  const isListed = call && run.begin.lists_tools;
  if (isListed && !settings.has_replies && ++call.modelCalls > MODEL_CALLS_MAX) {
    throw new Error(ask("looping"));
  }
  const { AIMessage } = await importBeside(file, "@langchain/core/messages");
  const { convertToOpenAITool } = await importBeside(
    file,
    "@langchain/core/utils/function_calling",
  );
  // What would go to the provider has the tools and the schema of the reply, however they were bound.
  const sent = model.invocationParams(options) ?? {};
  const tools = (sent.tools ?? options.tools ?? [])
    .flatMap((/** @type {Foreign} */ one) => one.functionDeclarations ?? one)
    .map((/** @type {Foreign} */ one) => (one.schema ? convertToOpenAITool(one) : one))
    .map((/** @type {Foreign} */ one) => one.function ?? one)
    .filter((/** @type {Foreign} */ one) => one.name && (one.parameters ?? one.input_schema))
    .map((/** @type {Foreign} */ { name, description, parameters, input_schema }) => ({
      type: "function",
      function: { name, description, parameters: parameters ?? input_schema },
    }));
  const { content, tool_calls, offered } = ask("reply", {
    messages: messages.map((one) => [
      one._getType(),
      one.tool_calls?.map((/** @type {Foreign} */ { name }) => name) ?? [],
    ]),
    options: {
      ...sent,
      tools,
      tool_choice: sent.tool_choice ?? options.tool_choice,
      response_schema: options.responseSchema ?? model.client?.generationConfig?.responseSchema,
    },
    // LangChain's fakes count their calls, which no second worker or second run can follow.
    script: Array.isArray(model.responses) ? model.responses.map(asReply) : [],
    bodies: toolNames(),
    conversation: run.begin?.setup.conversation ?? null,
    place: [node, step],
  });
  if (isListed) call.report("ToolsOffered", offered);
  return { generations: [{ text: content, message: new AIMessage({ content, tool_calls }) }] };
}

/** @param {Foreign} one */
const asReply = (one) =>
  typeof one === "string" ? one : { content: one.text, tool_calls: one.tool_calls };
