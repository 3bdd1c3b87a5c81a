// `generate` without --data: one prompt from the command line, or a conversation from standard input.
#include "runtime/commands/generate/continuing.h"
#include "runtime/terminal/watcher.h"

#include <stdlib.h>
#include <unistd.h>

static bool answer(Texts *texts, Prompter *prompter, const char *prompt, Error *error) {
    RaggedRows inputs;
    return texts->code->make_inputs(prompter, span_of(prompt), &inputs, error) &&
           texts_continue(texts, &inputs, 1, 0, error);
}

// What is piped is the new text alone.
static bool answer_once(Texts *texts, Prompter *prompter, Error *error) {
    const Arguments *arguments = texts->job->arguments;
    bool ok = (!arguments->messages || texts->code->add_messages(prompter, span_of(arguments->messages), error)) &&
              (!arguments->prompt || !texts->is_answer ||
               texts->code->add_message(prompter, "user", span_of(arguments->prompt), error)) &&
              answer(texts, prompter, arguments->prompt ? arguments->prompt : "", error);
    return ok && (!isatty(STDOUT_FILENO) || stream_text(span_of("\n"), error));
}

static bool take_turn(Texts *texts, Prompter *prompter, Span line, Error *error) {
    while (line.length > 0 && (span_end(line)[-1] == '\n' || span_end(line)[-1] == '\r'))
        line.length--;
    if (span_trim(line).length == 0)
        return true;
    return texts->code->add_message(prompter, "user", line, error) && answer(texts, prompter, "", error) &&
           texts->code->add_message(prompter, "assistant", buffer_span(&texts->text), error) &&
           stream_text(span_of("\n"), error);
}

// Each line is a turn of the user's.
static bool converse(Texts *texts, Prompter *prompter, Error *error) {
    if (thread_watcher)
        return FAIL_USAGE(error, "a library has no standard input, so give it a prompt or messages");
    FILE *terminal = isatty(STDIN_FILENO) ? texts->job->messages : NULL;
    char *line = NULL;
    size_t capacity = 0;
    bool ok = true;
    texts->follows_on = true;
    note(terminal, "Type a message and press Enter. Ctrl-D ends the conversation.");
    while (ok) {
        if (terminal)
            fputs("> ", terminal);
        ssize_t length = getline(&line, &capacity, stdin);
        if (length < 0)
            break;
        ok = take_turn(texts, prompter, (Span){line, length}, error);
    }
    free(line);
    return ok && (!ferror(stdin) || FAIL_ERRNO(error, "cannot read standard input"));
}

bool generate_from_prompts(Texts *texts, Error *error) {
    Job *job = texts->job;
    const Arguments *arguments = job->arguments;
    if (!(job->data.packer = packer_open(job->session, job->data.task, 1, error)) ||
        (texts->is_answer && !texts->code->find_turn_end(job->program, &texts->turn_end, error)))
        return false;
    Prompter *prompter = texts->code->open(job->program, texts->is_answer, arguments->system, job->messages, error);
    if (!prompter)
        return false;
    bool has_prompt = arguments->prompt || arguments->messages;
    bool ok = has_prompt ? answer_once(texts, prompter, error) : converse(texts, prompter, error);
    texts->code->close(prompter);
    return ok;
}
