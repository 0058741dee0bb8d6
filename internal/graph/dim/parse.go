package dim

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"regexp"
	"strconv"
	"strings"
)

// maxFormula is the length of the longest formula, which also limits its nesting.
const maxFormula = 1000

// words matches the names and numbers of a formula.
var words = regexp.MustCompile(`[\pL\pN_.]+`)

// Parse evaluates a formula as users and exporters write them: whole numbers, names,
// + - * % and / or // (which round down), parentheses, min, max, floor and ceiling.
func Parse(formula string, lookup func(name string) (Expr, error)) (Expr, error) {
	bad := fmt.Errorf("%q is not a whole number or a formula such as past_seq+seq", formula)
	if len(formula) > maxFormula {
		return Zero, fmt.Errorf("a formula may have %d characters at most", maxFormula)
	}
	// Go's parser gives the precedence. Quoted, words mean nothing to it: 010 is ten, and range is a name.
	quoted := words.ReplaceAllString(strings.ReplaceAll(formula, "//", "/"), `"$0"`)
	tree, err := parser.ParseExpr(quoted)
	if err != nil || strings.Contains(formula, "/*") {
		return Zero, bad
	}
	p := evaluator{lookup: lookup, bad: bad}
	return p.eval(tree, Expr.Div), p.err
}

type evaluator struct {
	lookup   func(string) (Expr, error)
	bad, err error
}

func (p *evaluator) fail(err error) Expr {
	if p.err == nil {
		p.err = err
	}
	return One
}

func (p *evaluator) eval(node ast.Expr, div func(Expr, Expr) Expr) Expr {
	switch node := node.(type) {
	case *ast.BasicLit:
		return p.word(strings.Trim(node.Value, `"`))
	case *ast.ParenExpr:
		return p.eval(node.X, div)
	case *ast.UnaryExpr:
		if node.Op == token.SUB {
			return p.eval(node.X, div).Times(-1)
		}
	case *ast.BinaryExpr:
		return p.binary(node.Op, p.eval(node.X, div), p.eval(node.Y, div), div)
	case *ast.CallExpr:
		if name, ok := node.Fun.(*ast.BasicLit); ok {
			return p.call(strings.ToLower(strings.Trim(name.Value, `"`)), node.Args, div)
		}
	}
	return p.fail(p.bad)
}

func (p *evaluator) word(word string) Expr {
	if word == "" || word[0] >= '0' && word[0] <= '9' {
		n, err := strconv.ParseInt(word, 10, 64)
		if err != nil {
			return p.fail(p.bad)
		}
		return Of(n)
	}
	e, err := p.lookup(word)
	if err != nil {
		return p.fail(err)
	}
	return e
}

func (p *evaluator) binary(op token.Token, a, b Expr, div func(Expr, Expr) Expr) Expr {
	switch {
	case op == token.ADD:
		return a.Add(b)
	case op == token.SUB:
		return a.Sub(b)
	case op == token.MUL:
		return a.Mul(b)
	case op == token.QUO && !Equal(b, Zero):
		return div(a, b)
	case op == token.REM && !Equal(b, Zero):
		return a.Sub(a.Div(b).Mul(b))
	}
	return p.fail(p.bad)
}

func (p *evaluator) call(name string, args []ast.Expr, div func(Expr, Expr) Expr) Expr {
	switch {
	case name == "floor" && len(args) == 1:
		return p.eval(args[0], Expr.Div)
	case (name == "ceil" || name == "ceiling") && len(args) == 1:
		return p.eval(args[0], Expr.CeilDiv)
	case name == "min" && len(args) == 2:
		return Min(p.eval(args[0], div), p.eval(args[1], div))
	case name == "max" && len(args) == 2:
		return Max(p.eval(args[0], div), p.eval(args[1], div))
	}
	return p.fail(p.bad)
}
