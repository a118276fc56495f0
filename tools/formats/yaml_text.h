/* What libyaml needs help with, for yaml_file.c alone: some JSON, and errors that give a fix. */
#pragma once

#include <yaml.h>

#include "sched/spec/problem.h"

/* If the text is JSON, respells in place what YAML 1.1 lacks. No line moves. */
void yaml_text_adapt_json(char *text);

/* Sets the error for a parser that has failed on `text`, and returns the line at fault. */
size_t yaml_text_explain(const yaml_parser_t *parser, const char *text, GError **error);
