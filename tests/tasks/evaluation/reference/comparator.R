# pROC's figures for a model beside TotalPoints at 4, as JSON.
#
#   Rscript comparator.R predictions.csv     the held-out rows of `thyroflow predictions`
#   Rscript comparator.R nodules.csv > comparator.json
#                                            all of clinical-duke, with a fixed formula as the model
suppressMessages(library(pROC))
cases <- read.csv(commandArgs(TRUE)[1])
if (is.null(cases$risk)) {
  cases$outcome <- cases$Cancer
  cases$risk <- plogis(with(cases, -4 + 0.9 * EchogenicityPts + 0.5 * EchogenicFociPts + MarginPts / 3))
} else {
  cases <- subset(cases, split == "holdout" & !is.na(risk))
}
curve <- function(x) roc(cases$outcome, x, levels = c(0, 1), direction = "<")
model <- curve(cases$risk)
points <- curve(cases$TotalPoints)
at <- coords(points, 3.5, input = "threshold", ret = c("sensitivity", "specificity", "tp", "fp"))
each <- coords(model, "all", ret = c("sensitivity", "specificity", "tp", "fp", "fn"))
matched <- tail(subset(each, tp >= at$tp), 1)
found <- c(
  cases = nrow(cases), auc = auc(points), model.auc = auc(model),
  p.independent = roc.test(model, points, method = "delong", paired = TRUE)$p.value,
  sensitivity = at$sensitivity, specificity = at$specificity,
  matched.specificity = matched$specificity, matched.missed = matched$fn,
  matched.biopsies_avoided = at$tp + at$fp - matched$tp - matched$fp
)
cat("{\n", paste(sprintf(' "%s": %.12g', names(found), found), collapse = ",\n"), "\n}\n", sep = "")
